// Turns keys, clicks and changes of focus into acts and states.
import { ACTS, askWhy, rest } from "./acts.js";
import { REPEATING, STATES } from "./keys.js";
import { FOCUS, choices, enter, nameOf, say, state } from "./machine.js";
import { current, start } from "./queue.js";

const station = document.getElementById("station");
const HINTS = { note: "", findings: "Findings: 1 to 9 tick them, and Esc leaves." };

// An act that cannot be done returns the reason.
async function perform(act, event) {
  say(null);
  const refusal = act(event);
  letGo();
  if (typeof (await refusal) === "string") say(await refusal);
}

// Turning to another photograph lets go of an outline.
function letGo() {
  if (state === "outline" && !current.active.shot?.held) rest();
}

// Whether the browser, or the control in focus, has its own use for the key.
function isNotOurs({ target, ctrlKey, metaKey, altKey }, key, altGraph) {
  if (((ctrlKey || metaKey || altKey) && !altGraph) || document.querySelector("dialog[open]")) return true;
  if (key === "Enter") return target.matches("a, button, summary");
  if (key.startsWith("Arrow")) return target.matches("select, [type=radio], [type=range]");
  return key === " " || (key.length > 1 && key !== "Escape");
}

addEventListener("keydown", (event) => {
  const altGraph = event.getModifierState("AltGraph") || (event.ctrlKey && event.altKey);
  // Caps Lock must not turn "refer" into "ungradable".
  const key = event.key.length > 1 ? event.key : event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
  const { keys, typing, otherwise } = STATES[state];
  if (event.isComposing || isNotOurs(event, key, altGraph) || (typing && !keys[key])) return;
  event.preventDefault();
  const act = choices[key]?.[1] ?? ACTS[keys[key]];
  if (event.repeat && !REPEATING.includes(keys[key])) return;
  if (act) perform(act, event);
  else say(`${nameOf(key)} did nothing. ${otherwise}`);
});

station.addEventListener("click", (event) => {
  const { target, detail } = event;
  // The first click of two may have put another control, or another study, under the pointer.
  if (detail > 1 && !target.closest(".tools, .tabs, .findings")) return event.preventDefault();
  // After a click with the mouse, Enter must confirm, and not press that button again.
  if (detail && target.closest("button, summary, [type=radio], [type=checkbox]")) document.activeElement.blur();
  const { act, choice } = target.closest("[data-act], [data-choice]")?.dataset ?? {};
  if (choice) perform(choices[choice][1], event);
  else if (Object.values(STATES[state].keys).includes(act)) perform(ACTS[act], event);
  else if (act) say(`That did nothing. ${STATES[state].otherwise}`);
  else letGo();
});

station.addEventListener("input", ({ target }) => {
  if (!target.form) return;
  say(null);
  if (target.matches(".side select")) current.explain(target.value);
  current.entered({ typing: target.matches(FOCUS.note) });
  if (target.matches("select, [type=radio]")) rest({ letGo: true });
});

station.addEventListener("focusin", ({ target }) => {
  const focused = Object.keys(FOCUS).find((name) => target.matches(FOCUS[name]));
  if (focused) enter(focused, HINTS[focused]);
  else if (target.matches(".side select")) askWhy([current.active]);
});

station.addEventListener("focusout", ({ target }) => {
  if (FOCUS[state] && target.matches(FOCUS[state]) && document.activeElement !== target) rest();
});

start(rest);

// What each key and button does.
import { send } from "./outbox.js";
import { busy, current, finish, say, skip, start } from "./queue.js";
import { adjust, nextLayout, resetLight, toggle } from "./view.js";

const PAN = 60; // screen pixels
const OTHER = { R: "L", L: "R" };
const shot = () => current.active.shot;
const todays = () => (shot()?.earlier ? undefined : shot());
const correct = (change) => todays() && current.correct(todays().correction(change));

function confirm() {
  if (!current) return finish(() => {});
  const graded = current;
  if (graded.masked && graded.sides.every((side) => side.grade)) return graded.entered();
  const lacking = graded.lacking();
  if (lacking) return say(lacking);
  const words = graded.sides.map((side) => side.grade.replace("_", " "));
  finish(async () => {
    await graded.submit();
    document.getElementById("last").textContent = `Saved study ${graded.study}: right ${words[0]}, left ${words[1]}`;
  });
}

function changeEyes(shots, eyeOf) {
  const changes = shots.filter(Boolean).map((one) => ({ photograph_id: one.id, eye: eyeOf(one) }));
  if (!changes.length || changes.some(({ eye }) => !eye)) return;
  current.sendCorrection();
  current.saveDraft();
  finish(() => send(`${current.path}/eyes`, { changes }));
}

function place(eye) {
  const unknown = current.sides.map((side) => side.shot).find((one) => one && !one.eye);
  changeEyes([unknown ?? todays()], () => eye);
}

function focusFindings(side) {
  (side.photographed ? side : current.sides.find((one) => one !== side)).findings[0].focus();
}

function arrow(across, down, { shiftKey }) {
  if (!shot()?.held) shot()?.pane?.pan(PAN * across, PAN * down);
  else if (down) shot().nudge(-down, shiftKey);
  else shot().step(across);
}

function hold() {
  toggle("outlines", true);
  shot()?.hold({ null: "cup", cup: "disc", disc: null }[shot().held]);
}

// Each act, with its key. A capital letter is with Shift.
const ALWAYS = {
  confirm: ["Enter", confirm],
  help: ["?", () => document.getElementById("help").showModal()],
  layout: ["d", nextLayout],
  redFree: ["g", () => toggle("redFree")],
  outlines: ["o", () => toggle("outlines")],
};
const ONCE = {
  normal: ["n", () => current.setGrades("no_refer", "no_refer")],
  referRight: ["r", () => current.setGrades("refer", "no_refer")],
  referLeft: ["l", () => current.setGrades("no_refer", "refer")],
  referBoth: ["b", () => current.setGrades("refer", "refer")],
  ungradable: ["u", () => current.setGrades("ungradable", "ungradable")],
  ungradableRight: ["R", () => current.setGrades("ungradable", "no_refer")],
  ungradableLeft: ["L", () => current.setGrades("no_refer", "ungradable")],
  findings: ["f", () => focusFindings(current.active)],
  otherFindings: ["F", () => focusFindings(current.other)],
  urgent: ["!", () => current.form.elements.urgent.click()],
  note: ["i", () => current.form.elements.note.focus()],
  skip: ["s", skip],
  otherEye: ["e", () => current.activate(current.other)],
  actualPixels: ["a", () => shot()?.pane?.zoom(1 / devicePixelRatio / shot().pane.view.scale)],
  reset: ["z", () => [resetLight(), current.resetView()]],
  photograph: ["p", () => (current.active.todays.length > 1 ? current.active : current.other).nextPhotograph()],
  visit: ["v", () => current.sides.forEach((side) => side.nextVisit())],
  hold: ["c", hold],
  undo: ["C", () => correct({ redrawn: false })],
  turn: ["t", () => correct({ turned: !todays()?.turned })],
  move: ["x", () => changeEyes([todays()], (one) => OTHER[one.eye])],
  swap: ["X", () => changeEyes(current.shots.filter((one) => one.eye && !one.earlier), (one) => OTHER[one.eye])],
  toRight: ["<", () => place("R")],
  toLeft: [">", () => place("L")],
  leave: ["Escape", () => [shot()?.hold(null), current.form.querySelector("h1").focus()]],
};
const REPEATING = {
  zoomIn: ["w", () => shot()?.pane?.zoom(1.4)],
  zoomOut: ["q", () => shot()?.pane?.zoom(1 / 1.4)],
  darker: ["[", () => adjust("brightness", -1)],
  brighter: ["]", () => adjust("brightness", 1)],
  flatter: [",", () => adjust("contrast", -1)],
  harder: [".", () => adjust("contrast", 1)],
  back: ["j", () => shot()?.step(-1)],
  on: ["k", () => shot()?.step(1)],
  left: ["ArrowLeft", (event) => arrow(-1, 0, event)],
  right: ["ArrowRight", (event) => arrow(1, 0, event)],
  up: ["ArrowUp", (event) => arrow(0, -1, event)],
  down: ["ArrowDown", (event) => arrow(0, 1, event)],
};
const ACTS = { ...ALWAYS, ...ONCE, ...REPEATING };

function act(name, event) {
  if ((busy && name !== "help") || !(current || name in ALWAYS)) return;
  say(null);
  ACTS[name][1](event);
}

// Whether the element in focus has its own use for the key.
function isForControl(target, key) {
  if (key === "Escape") return false;
  if (target.matches("[name=note], select")) return key !== "Enter";
  if (target.matches("a, button")) return key === "Enter";
  return target.matches("[type=radio], [type=range]") && key.startsWith("Arrow");
}

addEventListener("keydown", (event) => {
  const { target } = event;
  const altGraph = event.getModifierState("AltGraph") || (event.ctrlKey && event.altKey);
  if (((event.ctrlKey || event.metaKey || event.altKey) && !altGraph) || document.querySelector("dialog[open]")) return;
  // Caps Lock must not turn "refer" into "ungradable".
  const key = event.key.length > 1 ? event.key : event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
  if (event.isComposing || isForControl(target, key)) return;

  const findings = /^[1-9]$/.test(key) && target.closest(".findings");
  const box = findings ? findings.elements[key - 1] : current?.form.querySelector(`[data-key="${CSS.escape(key)}"]`);
  const name = Object.keys(ACTS).find((one) => ACTS[one][0] === key);
  if (!box && !name) return;
  event.preventDefault();
  // A held key must not grade a run of studies unseen.
  if (event.repeat && !(name in REPEATING)) return;
  if (name) act(name, event);
  else if (!busy) box.click();
});

document.getElementById("station").addEventListener("click", (event) => {
  const name = event.target.closest("[data-act]")?.dataset.act;
  // After a click with the mouse, Enter must confirm, and not press that button again.
  if (event.detail && event.target.closest("button, .verdict input, .findings input")) document.activeElement.blur();
  if (name) act(name, event);
});
document.getElementById("logged-out").addEventListener("close", () => location.reload());

start();

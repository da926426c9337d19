// The state that the workstation is in, and what it says to the grader. `keys.js` has each state's keys.
const [station, desk, message, prompt] = ["station", "desk", "message", "prompt"].map((id) => document.getElementById(id));
const element = (name, properties) => Object.assign(document.createElement(name), properties);

// The states in which a control has the focus.
export const FOCUS = { note: "[name=note]", findings: ".findings input" };

export let state = "waiting";
export let choices = {}; // the keys that the prompt offers, each with its label and what it does

export const nameOf = (key) => ({ Escape: "Esc" })[key] ?? key.replace(/^[A-Z]$/, "Shift+$&").replace(/^[a-z]$/, key.toUpperCase());

export function say(text) {
  message.textContent = text ?? "";
  message.hidden = !text;
}

export function enter(next, text = "", offered = {}) {
  const left = state;
  [state, choices] = [next, offered];
  station.dataset.state = next;
  for (const part of desk.querySelectorAll(".sides, .case-foot")) part.inert = next === "waiting" || next === "question";
  const buttons = Object.entries(offered).map(([key, [label]]) => {
    const button = element("button", { type: "button", textContent: `${label} ` });
    button.dataset.choice = key;
    button.append(element("kbd", { textContent: nameOf(key) }));
    return button;
  });
  prompt.role = next === "question" ? "alert" : "status";
  prompt.replaceChildren(element("span", { textContent: text }), ...buttons);
  prompt.hidden = !text;
  if (left !== next && FOCUS[left] && document.activeElement.matches(FOCUS[left])) document.activeElement.blur();
}

// Gives the key of the answer, or null to go back. Enter is never an answer, so pressing it twice agrees to nothing.
export function ask(text, answers) {
  return new Promise((resolve) => {
    const answer = (key) => () => {
      enter("waiting");
      resolve(key);
    };
    const offered = Object.entries(answers).map(([key, label]) => [key, [label, answer(key)]]);
    enter("question", text, { ...Object.fromEntries(offered), n: ["No, go back", answer(null)] });
  });
}

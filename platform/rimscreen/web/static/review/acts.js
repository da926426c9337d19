// What each key and button does. An act that cannot be done returns the reason.
import { pause } from "../api.js";
import { compare, compareFurtherBack } from "./compare.js";
import { NAMES } from "./entries.js";
import { ask, choices, enter, say, state } from "./machine.js";
import { cutOff } from "./outbox.js";
import { current, finish } from "./queue.js";
import { adjust, nextLayout, resetLight, toggle } from "./view.js";

const PAN = 60; // screen pixels
const MODEL_WAIT = 1500; // milliseconds that an early Enter waits for the model's answer
const OTHER = { R: "L", L: "R" };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// Goes to the state that the study on the desk calls for.
export function rest({ letGo } = {}) {
  if (letGo) current.active.shot?.hold(null);
  const held = current.active.shot?.held;
  if (held) enter("outline", `Moving the ${held}: ← → choose a direction, ↑ ↓ move it, and Esc lets go.`);
  else if (current.unexplained.length) askWhy(current.unexplained);
  else enter("grading");
}

const why = (sides) => (sides.length > 1 ? "Why are both eyes ungradable?" : `Why is the ${NAMES[sides[0].eye]} eye ungradable?`);

export function askWhy(sides) {
  const choose = (reason) => () => {
    for (const side of sides) side.reason.value = reason;
    current.entered();
    rest();
  };
  const reasons = [...sides[0].reason.options].slice(1);
  enter("reason", why(sides), Object.fromEntries(reasons.map(({ text, value }) => [text[0].toLowerCase(), [text, choose(value)]])));
}

// A key changes only the eyes that it names. An eye with no grade yet is taken as no refer.
function grade(eyes, verdict) {
  const named = current.sides.filter((side) => eyes.includes(side.eye) && side.photographed);
  // A referral meant for one photograph must never come out as a pass of the other.
  if (!named.length && verdict !== "ungradable") return noPhotograph();
  for (const side of named) side.grade = verdict;
  for (const side of current.sides) side.grade ??= "no_refer";
  graded();
}

function gradeOneEye({ key }) {
  const side = current.sides["1234".includes(key) ? 0 : 1];
  const choice = side.element.querySelector(`[data-key="${key}"]`);
  if (!choice) return side.photographed ? "That eye cannot be absent: its photograph shows an optic disc." : noPhotograph();
  side.grade = choice.value;
  graded();
}

function graded() {
  current.entered();
  rest({ letGo: true });
}

function noPhotograph() {
  return current.shots.some((one) => !one.eye) ? "First say which eye the photograph is of." : "That eye has no photograph.";
}

function focusFindings(wanted) {
  const side = [wanted, ...current.sides].find((one) => one.photographed);
  if (!side) return noPhotograph();
  side.findings[0].focus();
}

async function confirm() {
  const open = current;
  rest({ letGo: true });
  if (open.lost) return finish(() => open.saveDraft({ last: true }));
  const lacking = open.lacking() ?? (open.unexplained.length ? `${why(open.unexplained)} Press the reason's letter.` : null);
  if (lacking) return lacking;
  if (open.masked && !open.unmasking) return open.entered();
  if (open.masked && !cutOff()) {
    enter("waiting");
    await Promise.race([open.unmasking, pause(MODEL_WAIT)]);
    if (open.sides.some((side) => side.grade !== "refer" && side.worrying.length)) {
      rest();
      return "The model suggests referral. Read its answer, then press Enter again.";
    }
  }
  for (const side of open.sides.filter((one) => one.passedUnscored)) {
    const question = `No optic disc was found in the ${NAMES[side.eye]} eye. Can you see its disc well enough to pass it?`;
    if (!(await ask(question, { y: "Yes, pass it" }))) return rest();
  }
  const words = open.sides.map((side) => side.grade.replace("_", " "));
  finish(async () => {
    await open.submit();
    document.getElementById("last").textContent = `Saved ${open.name.toLowerCase()}: right ${words[0]}, left ${words[1]}`;
  });
}

function skip() {
  const open = current;
  if (open.lost) return confirm();
  if (open.flagged) return "What you found goes to a senior with your grade. Grade the study, or clear it to skip.";
  if (open.sides.some((side) => side.grade === "refer")) return "You have entered a referral. Confirm it, or clear it to skip.";
  finish(() => open.skip());
}

// A change of eye starts a new round, which sets aside the grades of this one.
async function changeEyes(question, options) {
  const open = current;
  const [only, ...more] = Object.keys(options);
  const answers = Object.fromEntries(Object.entries(options).map(([key, [label]]) => [key, label]));
  const cost = open.form.dataset.costOfNewRound;
  const key = cost || more.length ? await ask(`${question} ${cost}`, answers) : only;
  if (!key) return rest();
  const moves = new Map(options[key][1]);
  finish(async () => {
    const { lease, entries, blended } = await open.changeEyes(moves);
    if (!lease) say(`${open.name} will be graded afresh by others.`);
    else if (blended) say(`The ${NAMES[blended]} eye now has the findings of all its photographs. Check its grade.`);
    return lease && { ...lease, entries };
  });
}

const placed = () => current.sides.flatMap((side) => side.own);
const across = (shots) => shots.map((one) => [one.id, OTHER[one.eye]]);

function move(shot) {
  if (!shot.eye) return "Press < if it is the right eye, or > if it is the left.";
  const alone = across([shot]);
  if (current.active.own.length > 1 || !current.other.photographed) {
    return changeEyes(`Is this photograph of the ${NAMES[OTHER[shot.eye]]} eye?`, { y: ["Yes, move it", alone] });
  }
  return changeEyes(`Moving this photograph alone leaves the ${NAMES[shot.eye]} eye with none. Swap both eyes?`, {
    y: ["Yes, swap both", across(placed())],
    m: ["Move only this one", alone],
  });
}

function place(eye) {
  const shot = current.sides.map((side) => side.shot).find((one) => one && !one.eye);
  if (!shot) return onTodays((one) => (one.eye === eye ? `It is already the ${NAMES[eye]} eye.` : move(one)))();
  return changeEyes(`Is this photograph of the ${NAMES[eye]} eye?`, { y: ["Yes", [[shot.id, eye]]] });
}

function hold(shot) {
  toggle("outlines", true);
  shot.hold({ null: "cup", cup: "disc", disc: null }[shot.held]);
  rest();
}

function earlyReview() {
  const choice = current.form.elements.review_months;
  choice.selectedIndex = (choice.selectedIndex + 1) % choice.length;
  current.entered({ typing: true }); // which is no impression
  say(`${choice.selectedOptions[0].text}.`);
}

function leave() {
  const left = state;
  current.form.querySelector("h1").focus();
  if (left === "reason") enter("grading");
  else rest({ letGo: true });
}

function nextPhotograph() {
  const side = [current.active, current.other].find((one) => one.todays.length > 1);
  return side ? side.nextPhotograph() : "Neither eye has another photograph.";
}

function nextVisit() {
  if (!current.shots.some((one) => one.earlier)) return "There is no earlier visit.";
  for (const side of current.sides) side.nextVisit();
}

function workings() {
  const folds = [...current.form.querySelectorAll(".workings")];
  if (!folds.length) return current.masked ? "The model's answer comes after your impression." : "The model has no score for this study.";
  const open = !folds.some((fold) => fold.open);
  for (const fold of folds) fold.open = open;
}

const onShot = (act) => (event) => (current.active.shot ? act(current.active.shot, event) : "That eye has no photograph.");
const onPane = (act) => onShot((shot, event) => (shot.pane ? act(shot.pane, event) : "The photograph is not shown yet."));
const onTodays = (act) => onShot((shot, event) => (shot.earlier ? "An earlier visit cannot be changed." : act(shot, event)));
const onOutlines = (act) =>
  onTodays((shot, event) => {
    if (shot.outlines) return act(shot, event);
    return current.masked ? "The outlines come after your impression." : "This photograph has no outlines.";
  });

export const ACTS = {
  help: () => document.getElementById("help").showModal(),
  layout: nextLayout,
  redFree: () => toggle("redFree"),
  outlines: () => toggle("outlines"),
  lookAgain: () => finish(() => {}),
  goBack: () => choices.n[1](),

  normal: () => grade("RL", "no_refer"),
  referRight: () => grade("R", "refer"),
  referLeft: () => grade("L", "refer"),
  referBoth: () => grade("RL", "refer"),
  ungradableRight: () => grade("R", "ungradable"),
  ungradableLeft: () => grade("L", "ungradable"),
  ungradable: () => grade("RL", "ungradable"),
  gradeOneEye,
  findings: () => focusFindings(current.active),
  otherFindings: () => focusFindings(current.other),
  tick: ({ key }) => document.activeElement.closest(".findings").elements[key - 1].click(),
  urgent: () => current.form.elements.urgent.click(),
  earlyReview,
  note: () => current.form.elements.note.focus(),
  confirm,
  skip,
  leave,

  otherEye: () => current.activate(current.other),
  zoomIn: onPane((pane) => pane.zoom(1.4)),
  zoomOut: onPane((pane) => pane.zoom(1 / 1.4)),
  pan: onPane((pane, { key }) => pane.pan(...ARROWS[key].map((steps) => PAN * steps))),
  actualPixels: onPane((pane) => pane.zoom(1 / devicePixelRatio / pane.view.scale)),
  darker: () => adjust("brightness", -1),
  brighter: () => adjust("brightness", 1),
  flatter: () => adjust("contrast", -1),
  harder: () => adjust("contrast", 1),
  reset: () => [resetLight(), current.resetView()],
  photograph: nextPhotograph,
  visit: nextVisit,
  compare,
  compareFurtherBack,
  workings,
  pointBack: onOutlines((shot) => shot.step(-1)),
  pointOn: onOutlines((shot) => shot.step(1)),

  hold: onOutlines(hold),
  nudge: onOutlines((shot, { key, shiftKey }) => (ARROWS[key][1] ? shot.nudge(-ARROWS[key][1], shiftKey) : shot.step(ARROWS[key][0]))),
  undo: onOutlines((shot) => (shot.redrawn ? shot.undo() : "These are the model's own outlines.")),
  turn: onTodays((shot) => shot.turnOver()),
  move: onTodays(move),
  swap: () => (placed().length ? changeEyes("Swap both eyes?", { y: ["Yes, swap them", across(placed())] }) : noPhotograph()),
  toRight: () => place("R"),
  toLeft: () => place("L"),
};

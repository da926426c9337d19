// Each state's keys, and the act that each stands for. A capital letter is with Shift.
// A prompt's own keys come first. Any other key is answered with `otherwise`, so none is dropped in silence.
const each = (keys, act) => Object.fromEntries([...keys].map((key) => [key, act]));
const ARROWS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"];

const ANYWHERE = { "?": "help", d: "layout", g: "redFree", o: "outlines" };
const GRADING = {
  ...ANYWHERE,
  n: "normal",
  r: "referRight",
  l: "referLeft",
  b: "referBoth",
  R: "ungradableRight",
  L: "ungradableLeft",
  u: "ungradable",
  ...each("1234890-", "gradeOneEye"),
  f: "findings",
  F: "otherFindings",
  "!": "urgent",
  i: "note",
  E: "earlyReview",
  Enter: "confirm",
  s: "skip",
  Escape: "leave",

  e: "otherEye",
  w: "zoomIn",
  q: "zoomOut",
  ...each(ARROWS, "pan"),
  a: "actualPixels",
  "[": "darker",
  "]": "brighter",
  ",": "flatter",
  ".": "harder",
  z: "reset",
  p: "photograph",
  v: "visit",
  h: "compare",
  H: "compareFurtherBack",
  m: "workings",
  j: "pointBack",
  k: "pointOn",

  c: "hold",
  C: "undo",
  t: "turn",
  x: "move",
  X: "swap",
  "<": "toRight",
  ">": "toLeft",
};
const UNKNOWN = "Press ? for the keys.";

export const STATES = {
  empty: { keys: { ...ANYWHERE, Enter: "lookAgain" }, otherwise: "No study is open. Press Enter to look again." },
  // A key is never saved up for a study that the grader has not seen.
  waiting: { keys: ANYWHERE, otherwise: "The page was waiting for the server." },
  grading: { keys: GRADING, otherwise: UNKNOWN },
  reason: { keys: GRADING, otherwise: "Press a reason's letter, or Esc." },
  findings: { keys: { ...GRADING, ...each("123456789", "tick"), ...each("0-", null) }, otherwise: "Press Esc to leave the findings." },
  outline: { keys: { ...GRADING, ...each(ARROWS, "nudge") }, otherwise: UNKNOWN },
  note: { keys: { Enter: "confirm", Escape: "leave" }, typing: true },
  question: { keys: { ...ANYWHERE, Escape: "goBack" }, otherwise: "Answer the question first." },
};

// Only these act again while their key is held, so that a held key cannot grade a run of studies unseen.
export const REPEATING = ["zoomIn", "zoomOut", "pan", "nudge", "darker", "brighter", "flatter", "harder", "pointBack", "pointOn"];

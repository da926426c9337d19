// Brings the next review to the desk. While one is graded, the one after it is leased and loaded.
import { Case } from "./case.js";
import { enter, say, state } from "./machine.js";
import { insist, sendLeftovers, sendOnLeaving } from "./outbox.js";
import { resetLight } from "./view.js";

const FEWEST_TO_LEASE_AHEAD = 5; // the last few are left for other graders
const MINUTE = 60 * 1000;
const byId = (id) => document.getElementById(id);

// Where cases come from. `attempt.js` puts a test set here.
export const source = { path: "/api/v1/reviews", Case, emptied: () => {} };
export let current = null;
let rest; // goes to the state that the study on the desk calls for
let ahead = Promise.resolve(null);
let aheadPath = null;
let lastActive = Date.now();

async function take(after) {
  for (;;) {
    const lease = await insist("POST", `${source.path}/next${after ? `?after=${after}` : ""}`);
    try {
      return lease && (await source.Case.load(lease, rest));
    } catch (error) {
      if (error.status !== 409) throw error; // 409: its photographs changed in the meantime
    }
  }
}

async function count() {
  const { waiting, flags } = await insist("GET", `${source.path}/workload`);
  byId("waiting").textContent = `${waiting.toLocaleString("en-GB")}${waiting >= 1000 ? "+" : ""} waiting`;
  if (byId("flags")) Object.assign(byId("flags"), { hidden: !flags, textContent: `${flags} for a senior` });
  byId("done").querySelector("h1").textContent = waiting ? "Studies are waiting" : "Nothing is waiting for you";
  if (!waiting && !current) source.emptied();
  return waiting;
}

function show(next) {
  current = next;
  byId("desk").replaceChildren(...(next ? [next.form] : []));
  byId("done").hidden = Boolean(next);
  resetLight();
  if (next) {
    rest();
    next.shown();
  } else {
    enter("empty");
    count();
  }
}

function lookAhead() {
  const shown = current;
  ahead = (async () => {
    await shown.renew();
    const next = (await count()) >= FEWEST_TO_LEASE_AHEAD ? await take(shown.id) : null;
    aheadPath = next?.releasePath;
    return next;
  })().catch(() => null);
}

// Ends the review on the desk with `action`, and shows the next one, or the lease that `action` returns.
export async function finish(action) {
  enter("waiting");
  const ended = current;
  let lease;
  if (ended) ended.leaving = true;
  try {
    lease = await action();
  } catch (error) {
    say(ended ? `${ended.name} was not graded. ${error.message}` : error.message);
    if (ended && ![404, 409].includes(error.status)) {
      ended.leaving = false;
      return rest();
    }
  }
  try {
    const ready = await ahead;
    const usable = !lease && ready?.id !== ended?.id && ready;
    aheadPath = null;
    show(lease ? await source.Case.load(lease, rest) : usable || (await take()));
  } catch (error) {
    say(error.message);
    show(null);
  }
  if (current) lookAhead();
  else ahead = Promise.resolve(null);
}

export function start(onRest) {
  rest = onRest;
  finish(async () => {
    const refusals = new Set(await sendLeftovers());
    if (refusals.size) say(`An entry from before was not recorded as a grade. ${[...refusals].join(" ")}`);
  });
  for (const kind of ["keydown", "pointerdown"]) addEventListener(kind, () => (lastActive = Date.now()));
  // A lease is kept only while someone is at the desk. An empty desk watches for more.
  setInterval(() => current && !current.leaving && Date.now() - lastActive < 3 * MINUTE && current.renew(), 2 * MINUTE);
  setInterval(() => state === "empty" && !document.hidden && count(), MINUTE / 2);
  addEventListener("pagehide", () => aheadPath && sendOnLeaving(aheadPath));
}

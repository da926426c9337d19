// Brings the next review to the desk. While one is graded, the one after it is leased and loaded.
import { Case } from "./case.js";
import { insist, send, sendLeftovers, sendOnLeaving } from "./outbox.js";
import { resetLight } from "./view.js";

const FEWEST_TO_LEASE_AHEAD = 5; // the last few are left for other graders
const MINUTE = 60 * 1000;
const byId = (id) => document.getElementById(id);

export let current = null;
export let busy = true;
let ahead = Promise.resolve(null);
let aheadPath = null;
let lastActive = Date.now();

export function say(message) {
  byId("message").textContent = message ?? "";
  byId("message").hidden = !message;
}

async function take(after) {
  for (;;) {
    const lease = await insist("POST", `/api/v1/reviews/next${after ? `?after=${after}` : ""}`);
    try {
      return lease && (await Case.load(lease, say));
    } catch (error) {
      if (error.status !== 409) throw error; // 409: its photographs changed in the meantime
    }
  }
}

async function count() {
  const { waiting, flags } = await insist("GET", "/api/v1/reviews/workload");
  byId("waiting").textContent = `${waiting.toLocaleString("en-GB")}${waiting >= 1000 ? "+" : ""} waiting`;
  if (byId("flags")) Object.assign(byId("flags"), { hidden: !flags, textContent: `${flags} for a senior` });
  byId("done").querySelector("h1").textContent = waiting ? "Studies are waiting" : "Nothing is waiting for you";
  return waiting;
}

function show(next) {
  current = next;
  busy = false;
  byId("desk").replaceChildren(...(next ? [next.form] : []));
  byId("done").hidden = Boolean(next);
  resetLight();
  if (!next) return count();
  // What was entered is still sent: the server refuses the grade, but passes a finding to a senior.
  next.onLost = (error) => {
    if (![404, 409].includes(error.status)) say(error.message);
    else if (current === next && !busy) finish(async () => {
      if (next.flagged || next.sides.some((side) => side.grade === "refer")) {
        await send(`${next.path}/release`); // so that it can never be taken for a finished grade
        await next.submit("ungradable");
      }
      throw error;
    });
  };
  next.shown();
}

function lookAhead() {
  const shown = current;
  ahead = (async () => {
    await renew();
    const next = (await count()) >= FEWEST_TO_LEASE_AHEAD ? await take(shown.id) : null;
    aheadPath = next?.path;
    return next;
  })().catch(() => null);
}

async function renew() {
  const shown = current;
  await insist("POST", `${shown.path}/renew`).catch((error) => shown.onLost(error));
}

// Ends the review on the desk with `action`, and shows the next one, or the lease that `action` returns.
export async function finish(action) {
  busy = true;
  const ended = current;
  let lease;
  try {
    lease = await action();
  } catch (error) {
    say(ended ? `Study ${ended.study} was not graded. ${error.message}` : error.message);
    if (![404, 409].includes(error.status)) return void (busy = false);
  }
  try {
    const ready = await ahead;
    const usable = !lease && ready?.id !== ended?.id && ready;
    aheadPath = null;
    show(lease ? await Case.load(lease, say) : usable || (await take()));
  } catch (error) {
    say(error.message);
    show(null);
  }
  if (current) lookAhead();
  else ahead = Promise.resolve(null);
}

export function skip() {
  if (current.flagged) return say("What you found goes to a senior with your grade. Grade the study, or clear it to skip.");
  finish(() => send(`${current.path}/skip`));
}

export function start() {
  finish(async () => {
    const refusal = (await sendLeftovers()).findLast((result) => result.status === "rejected");
    if (refusal) say(`An entry from before was not recorded. ${refusal.reason.message}`);
  });
  for (const kind of ["keydown", "pointerdown"]) addEventListener(kind, () => (lastActive = Date.now()));
  // A lease is kept only while someone is at the desk. An empty desk watches for more.
  setInterval(() => current && !busy && Date.now() - lastActive < 3 * MINUTE && renew(), 2 * MINUTE);
  setInterval(() => !current && !busy && !document.hidden && count(), MINUTE / 2);
  addEventListener("pagehide", () => aheadPath && sendOnLeaving(`${aheadPath}/release`));
}

// Calls that outlast a dropped connection, and entries that outlast the page.
import { call, pause } from "../api.js";

const byId = (id) => document.getElementById(id);
const { root, user } = byId("station").dataset;
const EVERYONES = "rimscreen:";
const OWN = `${EVERYONES}unsent:${user}:`;
const KEPT_FOR = 30 * 24 * 3600 * 1000; // clinics share computers

export const unique = () => crypto.getRandomValues(new Uint32Array(2)).join("-");
export const cutOff = () => !byId("offline").hidden || !byId("logged-out").hidden;

// Tries until the server answers, or the call is no longer `wanted`.
// If the login has ended it never returns, since the page must be loaded again.
export async function insist(method, path, json, wanted = () => true) {
  for (let wait = 250; wanted(); wait = Math.min(2 * wait, 3000)) {
    try {
      const answer = await call(method, root + path, { json, seconds: 20 });
      byId("offline").hidden = true;
      return answer;
    } catch (error) {
      const passing = !error.status || error.status >= 500 || [408, 429].includes(error.status);
      byId("offline").hidden = !passing;
      if (error.status === 401 || error.code === "stale_page") {
        byId("logged-out").hidden = false;
        await new Promise(() => {});
      }
      if (!passing) throw error;
      await pause(wait);
    }
  }
}

const stored = (key) => JSON.parse(localStorage.getItem(key));

function everyones() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(EVERYONES));
  return keys.map((key) => ({ ...stored(key), key })).sort((a, b) => a.at - b.at);
}

// Only the latest entry in a `slot` is kept. No two have the same time, whatever the clock does.
export function keep(path, json, slot) {
  const key = `${OWN}${path}:${slot ?? unique()}`;
  const entry = { at: Math.max(Date.now(), (everyones().at(-1)?.at ?? 0) + 1), value: { path, json, slot } };
  try {
    localStorage.setItem(key, JSON.stringify(entry));
    return { ...entry, key };
  } catch {
    // The browser's storage is full, so the page must not say that the entry is safe in it.
    localStorage.removeItem(key);
    byId("station").classList.add("forgetful");
    return { ...entry, key, unkept: true };
  }
}

let last = Promise.resolve();

// Entries reach the server in the order in which they were made. Sending one twice does no harm.
function deliver({ key, at, unkept, value: { path, json, slot } }, delay) {
  const waits = () => stored(key)?.at === at; // or else it was replaced, or another tab sent it
  const forget = () => waits() && localStorage.removeItem(key);
  const sent = Promise.all([last, delay && pause(delay)]).then(() => insist("POST", path, json, () => !slot || unkept || waits()));
  // What this user may no longer send is left for the next one.
  last = sent.then(forget, (error) => error.status !== 403 && forget());
  return sent;
}

export const send = (path, json, { slot, delay } = {}) => deliver(keep(path, json, slot), delay);

// Sends what earlier pages could not, and gives the refusals that this user should read.
// A draft has a ticket, so it goes whoever left it: its grader may never log in here again.
export async function sendLeftovers() {
  const refusals = [];
  for (const entry of everyones()) {
    const own = entry.key.startsWith(OWN);
    if (own || entry.value.json?.ticket) {
      const telling = (error) => own && (entry.value.path.endsWith("/grade") || error.code === "sent_to_senior");
      await deliver(entry).catch((error) => telling(error) && refusals.push(error.message));
    } else if (Date.now() - entry.at > KEPT_FOR) localStorage.removeItem(entry.key);
  }
  return refusals;
}

export const sendOnLeaving = (path) => call("POST", root + path, { keepalive: true }).catch(() => {});

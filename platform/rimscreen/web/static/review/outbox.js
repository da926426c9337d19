// Calls that outlast a dropped connection, and entries that outlast the page.
import { call, pause } from "../api.js";

const { root, user } = document.getElementById("station").dataset;
const DAY = 24 * 3600 * 1000;

// Kept in this browser, for this user alone. Clinics share computers, so nothing is kept for long.
export class Shelf {
  constructor(name, days) {
    this.prefix = `rimscreen:${name}:${user}:`;
    for (const key of Object.keys(localStorage).filter((key) => key.startsWith(`rimscreen:${name}:`))) {
      if (Date.now() - JSON.parse(localStorage[key]).at > days * DAY) localStorage.removeItem(key);
    }
  }

  get(key) {
    return JSON.parse(localStorage.getItem(this.prefix + key))?.value;
  }

  put(key, value) {
    localStorage.setItem(this.prefix + key, JSON.stringify({ at: Date.now(), value }));
  }

  remove(key) {
    localStorage.removeItem(this.prefix + key);
  }

  oldestFirst() {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix));
    return keys.map((key) => JSON.parse(localStorage[key])).sort((a, b) => a.at - b.at).map(({ value }) => value);
  }
}

// Tries until the server answers. If the login has ended it never returns, since the page must be reloaded.
export async function insist(method, path, json) {
  const offline = document.getElementById("offline");
  for (let wait = 250; ; wait = Math.min(2 * wait, 3000)) {
    try {
      const answer = await call(method, root + path, { json, seconds: 20 });
      offline.hidden = true;
      return answer;
    } catch (error) {
      offline.hidden = error.status > 0 && error.status < 500;
      if (error.status === 401 || error.message.startsWith("The page is out of date")) {
        document.getElementById("logged-out").showModal();
        await new Promise(() => {});
      }
      if (offline.hidden) throw error;
      await pause(wait);
    }
  }
}

const unsent = new Shelf("unsent", 30);
let last = Promise.resolve();

// Entries reach the server in the order in which they were made. Sending one twice does no harm.
export function send(path, json, key = crypto.getRandomValues(new Uint32Array(2)).join()) {
  unsent.put(key, { path, json, key });
  const sent = last.then(() => insist("POST", path, json)).finally(() => unsent.remove(key));
  last = sent.catch(() => {});
  return sent;
}

export const sendLeftovers = () =>
  Promise.allSettled(unsent.oldestFirst().map(({ path, json, key }) => send(path, json, key)));

export const sendOnLeaving = (path) => call("POST", root + path, { keepalive: true }).catch(() => {});

// Covers the page when its login locks. The page stays as it is underneath, so nothing typed is lost.
// Only a person's input puts off the lock, or a visible element with `data-keeps-login`, as in an upload.

const SECOND = 1000;
const cover = document.getElementById("lock");
let locksAt = Date.now() + SECOND * cover?.dataset.secondsLeft;
let toldAt = Date.now() - SECOND * cover?.dataset.secondsIdle;
let openAt = 0; // when the server last said so
const waiting = [];

// Gives "open", "locked", "ended", or "unknown" if the server did not say.
async function ask(method, action = "", json = undefined) {
  const askedAt = performance.now();
  const response = await fetch(cover.dataset.url + action, {
    method,
    body: json && JSON.stringify(json),
    headers: { "X-CSRFToken": document.querySelector("meta[name=csrf-token]").content, "Content-Type": "application/json" },
    signal: AbortSignal.timeout(20 * SECOND),
    keepalive: true,
  }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  // Another person may have logged in since, in another tab. This page is not for them.
  if (response?.ok && answer?.id === Number(cover.dataset.login)) {
    locksAt = Date.now() + SECOND * answer.seconds_left;
    openAt = performance.now();
    uncover();
    return { state: "open" };
  }
  if (answer?.code === "login_locked") return { state: askedAt < openAt ? "open" : "locked" };
  if (answer && (response.ok || response.status === 401 || answer.code === "stale_page")) return { state: "ended" };
  return { state: "unknown", message: answer?.message ?? "The server cannot be reached." };
}

function show(state) {
  locksAt = 0;
  cover.append(cover.querySelector("template").content); // the first time, since that empties it
  if (state !== "unknown") for (const part of cover.querySelectorAll("[data-when]")) part.hidden = part.dataset.when !== state;
  if (!cover.open) cover.showModal();
}

function uncover() {
  if (cover.open) cover.close();
  for (const resume of waiting.splice(0)) resume(true);
}

// For a call that was refused for want of a login. True once it may be sent again, or false if the login has ended.
export async function unlocked() {
  if (!cover) return false;
  const wasCovered = cover.open;
  const { state } = await ask("GET");
  if (state === "ended" || (state === "open" && !wasCovered)) return false;
  if (state === "open") return true;
  show(state);
  return new Promise((resume) => waiting.push(resume));
}

async function tell() {
  if (cover.open || Date.now() - toldAt < 35 * SECOND) return;
  toldAt = Date.now();
  if ((await ask("POST", "/activity")).state === "locked") show("locked");
}

// Another tab may have put off the lock, or undone it.
async function check() {
  if (document.querySelector("[data-keeps-login]")?.checkVisibility()) await tell();
  // Someone who works on through an outage is not idle.
  if (Date.now() < locksAt || (!cover.open && Date.now() - toldAt < 60 * SECOND) || (cover.open && document.hidden)) return;
  const { state } = await ask("GET");
  if (state !== "open") show(state);
}

async function unlock(event) {
  event.preventDefault();
  const form = event.target;
  const { state, message } = await ask("POST", "/unlock", { password: form.elements.password.value });
  form.reset();
  Object.assign(form.querySelector(".notice"), { textContent: message ?? "", hidden: !message });
  if (state === "ended") show(state);
}

if (cover) {
  for (const kind of ["keydown", "pointerdown", "pointermove", "wheel"]) addEventListener(kind, tell, { capture: true, passive: true });
  setInterval(check, 3 * SECOND);
  document.addEventListener("visibilitychange", check);
  cover.addEventListener("cancel", (event) => event.preventDefault());
  cover.addEventListener("close", () => locksAt || cover.showModal()); // a browser lets a second Escape through
  cover.addEventListener("submit", unlock);
}

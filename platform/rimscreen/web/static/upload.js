// Sends what is dropped or chosen as one batch, a file to a request, and goes to its receipt.
import { call, pause } from "./api.js";

const FILES_AT_ONCE = 3;
const RETRY_SECONDS = [1, 2, 4, 8];

const form = document.getElementById("upload");
const drop = document.getElementById("drop");
const sending = document.getElementById("sending");
const trouble = document.getElementById("trouble");

// Both outlive a failure, so that "Try again" carries on from where it stopped.
let waiting = []; // { name, open() → File }
let batch = null;
let sent = 0;

async function upload() {
  form.elements.visit_date.required = form.elements.patient_id.value.trim() !== "";
  if (!form.reportValidity()) return fail("Fill in the missing field first.");
  trouble.hidden = drop.hidden = true;
  sending.hidden = false;
  const total = sent + waiting.length;
  showProgress(total);
  try {
    const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
    batch ??= await call("POST", "/api/v1/batches", { json: fields });
    for (const field of form.querySelectorAll("[name]")) field.disabled = true;
    const lanes = await Promise.allSettled(Array.from({ length: FILES_AT_ONCE }, () => sendWaiting(total)));
    const failed = lanes.find((lane) => lane.status === "rejected");
    if (failed) throw failed.reason;
    await post("close");
    sending.hidden = true;
    location.assign(`/batches/${batch.id}`);
  } catch (error) {
    fail(error.message);
  }
}

async function sendWaiting(total) {
  for (let item; (item = waiting.shift()); ) {
    try {
      await send(item);
    } catch (error) {
      waiting.unshift(item);
      throw error;
    }
    sent += 1;
    showProgress(total);
  }
}

async function send({ name, open }) {
  let file;
  try {
    file = await open();
    await file.slice(0, 1).arrayBuffer(); // fetch would report an unreadable file as a network fault
  } catch {
    return post("unsent", { json: { file: name } });
  }
  if (file.size > batch.max_bytes) return post("unsent", { json: { file: name, size: file.size } });
  return post("files", { body: file, headers: { "File-Name": encodeURIComponent(name.toWellFormed()) } });
}

async function post(action, options) {
  for (let attempt = 0; ; attempt++) {
    try {
      return await call("POST", `/api/v1/batches/${batch.id}/${action}`, options);
    } catch (error) {
      const passing = error.status === 0 || error.status > 500;
      if (!passing || attempt === RETRY_SECONDS.length) throw error;
      await pause(1000 * RETRY_SECONDS[attempt]);
    }
  }
}

function showProgress(total) {
  sending.querySelector("h2").textContent = `Sent ${sent} of ${total}`;
  Object.assign(sending.querySelector("progress"), { max: total, value: sent });
}

function fail(message) {
  trouble.querySelector("span").textContent = `${message} Files not yet sent: ${waiting.length}.`;
  trouble.hidden = drop.hidden = false;
  sending.hidden = true;
}

function add(items) {
  if (!items.length) return;
  // Until a batch is open, a new choice replaces the last: it may be of another patient.
  waiting = batch ? waiting.concat(items) : items;
  upload();
}

const fromFile = (file) => ({ name: file.webkitRelativePath || file.name, open: () => file });

async function fromEntry(entry) {
  const name = entry.fullPath.slice(1);
  if (entry.isFile) return [{ name, open: () => new Promise((...settle) => entry.file(...settle)) }];
  const reader = entry.createReader();
  const items = [];
  try {
    // A reader gives a hundred entries at a time.
    for (let some; (some = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
      items.push(await Promise.all(some.map(fromEntry)));
    }
  } catch (error) {
    items.push({ name, open: () => Promise.reject(error) });
  }
  return items.flat(2);
}

for (const button of form.querySelectorAll("[data-chooses]")) {
  const input = document.getElementById(button.dataset.chooses);
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    add([...input.files].map(fromFile));
    input.value = "";
  });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!trouble.hidden) upload();
});

// On the whole page, or a near miss would make the browser open the photograph.
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  drop.classList.add("over");
});
document.addEventListener("dragleave", () => drop.classList.remove("over"));
document.addEventListener("drop", async (event) => {
  event.preventDefault();
  drop.classList.remove("over");
  if (drop.hidden) return;
  const found = [...event.dataTransfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry ? fromEntry(entry) : fromFile(item.getAsFile());
    });
  add((await Promise.all(found)).flat());
});

addEventListener("beforeunload", (event) => {
  if (!sending.hidden) event.preventDefault();
});
// The Back button may restore this page with the last batch, and its patient, still in it.
addEventListener("pageshow", (event) => event.persisted && location.reload());

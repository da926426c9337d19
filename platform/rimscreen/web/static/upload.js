// Sends what is dropped or chosen as one batch, and goes to its receipt.
import { ApiError, call, pause } from "./api.js";
import { askColumns } from "./columns.js";
import { fromDrop, fromFile, namesInZip } from "./files.js";

const REQUESTS_AT_ONCE = 3;
// Well within the server's limits for a parcel, which may pass `bytes` by one file.
const PARCEL = { files: 16, bytes: 6e6, largestFile: 6e6 };
const RETRY_SECONDS = [1, 2, 4, 8];
const NAMES_IN_PREVIEW = 200;

const PARTS = ["upload", "drop", "sending", "preview", "columns", "check-columns", "trouble"];
const [form, drop, sending, preview, columns, checkColumns, trouble] = PARTS.map((id) => document.getElementById(id));
const named = (kind) => (item) => new RegExp(form.dataset[kind], "i").test(item.name);
const isArchive = named("archive");
const isManifest = (item) => item.manifest || named("manifest")(item);
const isList = (item) => item.manifest || named("spreadsheet")(item);
const number = (value) => value.toLocaleString("en-GB");

// These outlive a failure, so that "Try again" carries on from where it stopped.
let chosen = [];
let waiting = [];
let batch = null;
let sent = 0;
let total = 0;
let cancelled = false;

function show(part) {
  for (const one of [drop, sending, preview, columns]) one.hidden = one !== part;
  trouble.hidden = true;
}

function fail(message) {
  show(drop);
  trouble.querySelector("span").textContent = `${message} Files not yet sent: ${(batch ? waiting : chosen).length}.`;
  trouble.hidden = false;
}

function add(items) {
  if (!items.length) return;
  // Until a batch is open, a new choice replaces the last: it may be of another patient.
  if (batch) enqueue(items);
  else chosen = items;
  start();
}

function enqueue(items) {
  waiting = waiting.concat(items.map((item) => ({ ...item, key: String(total++) })));
}

function start() {
  const limit = Number(form.dataset.maxFiles);
  if (chosen.length > limit) return fail(`A batch takes at most ${number(limit)} files. Send them in parts.`);
  if (!batch && form.elements.pattern.value.trim()) return showPreview();
  upload();
}

async function showPreview() {
  const pattern = form.elements.pattern.value.trim();
  const send = preview.querySelector("button.primary");
  show(preview);
  send.disabled = true;
  let files = [];
  let summary;
  try {
    const some = chosen.slice(0, NAMES_IN_PREVIEW);
    const names = (await Promise.all(some.map((item) => (isArchive(item) ? namesInZip(item) : item.name)))).flat();
    const json = { pattern, files: names.slice(0, NAMES_IN_PREVIEW).map((name) => name.toWellFormed()) };
    if (pattern) ({ files } = await call("POST", "/api/v1/patterns/preview", { json }));
    const fitting = files.filter((file) => file.patient_id);
    const patients = new Set(fitting.map((file) => file.patient_id)).size;
    summary = pattern
      ? `The pattern fits ${fitting.length} of these ${files.length} names. Patients: ${patients}.`
      : "With no pattern, no patient is read from a file's name.";
    send.disabled = false;
  } catch (error) {
    summary = error.message;
  }
  if (pattern !== form.elements.pattern.value.trim()) return; // a later answer is on its way
  preview.querySelector("h2").textContent = summary;
  preview.querySelector("tbody").replaceChildren(...files.map(previewRow));
}

function previewRow({ file, patient_id, eye, visit_date, fault }) {
  const row = document.createElement("tr");
  const side = { R: "Right", L: "Left" }[eye] ?? "From the picture";
  for (const text of [file, patient_id ?? "Does not fit", side, fault ?? visit_date ?? ""]) {
    row.insertCell().textContent = text;
  }
  row.className = patient_id ? "" : "quiet";
  return row;
}

async function upload() {
  const { patient_id, pattern, visit_date } = form.elements;
  const undated = pattern.value.trim() && !/\{date\}/i.test(pattern.value);
  visit_date.required = Boolean(patient_id.value.trim() || undated);
  if (!form.reportValidity()) return preview.hidden && fail("Fill in the missing field first.");
  show(sending);
  try {
    if (!batch) await openBatch();
    showProgress();
    // Manifests go first, or their files would be filed without them.
    for (const which of [isManifest, isList]) await sendAll(which, 1).catch(giveUp);
    await sendAll((item) => !isArchive(item), REQUESTS_AT_ONCE);
    await sendAll(isArchive, 1);
    await post("close");
    leave();
  } catch (error) {
    if (!cancelled) fail(error.message);
  }
}

async function openBatch() {
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  batch = await call("POST", "/api/v1/batches", { json: fields });
  const [list] = document.getElementById("manifest").files;
  const others = chosen.filter((item) => item.name.split("/").pop() !== list?.name);
  [waiting, sent, total] = [[], 0, 0];
  enqueue(list ? [{ ...fromFile(list), manifest: true }, ...others] : others);
  lockFields(true);
}

// A manifest that cannot be read has to be corrected, so the upload starts afresh.
async function giveUp(error) {
  if (error.code === "invalid") {
    await post("cancel");
    batch = null;
    lockFields(false);
  }
  throw error;
}

function lockFields(locked) {
  for (const field of form.querySelectorAll(".fields input, .fields select")) field.disabled = locked;
}

async function sendAll(which, atOnce) {
  const queue = waiting.filter(which).reverse();
  async function lane() {
    while (!cancelled && queue.length) await sendSome(queue);
  }
  const lanes = await Promise.allSettled(Array.from({ length: atOnce }, lane));
  waiting = waiting.filter((item) => !item.sent);
  const failed = lanes.find((one) => one.status === "rejected");
  if (failed) throw failed.reason;
}

// Small photographs go together, since each request costs the server more than a file in it does.
async function sendSome(queue) {
  const parcel = new Map();
  for (let bytes = 0, item; bytes < PARCEL.bytes && parcel.size < PARCEL.files && !cancelled && (item = queue.pop()); ) {
    const file = await openOrReport(item);
    if (file && file.size <= PARCEL.largestFile && !isArchive(item) && !isList(item)) {
      parcel.set(item, file);
      bytes += file.size;
    } else {
      if (file) await sendAlone(item, file);
      countSent(item);
    }
  }
  if (parcel.size === 1) await sendAlone(...[...parcel][0]);
  if (parcel.size > 1) {
    const labels = [...parcel].map(([{ name, key }, { size }]) => ({ file: name.toWellFormed(), size, key }));
    await post("parcel", { body: new Blob([JSON.stringify(labels), "\n", ...parcel.values()]) });
  }
  for (const item of parcel.keys()) countSent(item);
}

function countSent(item) {
  item.sent = true;
  sent += 1;
  showProgress();
}

// One that cannot be opened, or is too large, gets its line on the receipt without being sent.
async function openOrReport(item) {
  let size;
  try {
    const file = await item.open();
    await file.slice(0, 1).arrayBuffer(); // fetch would report an unreadable file as a network fault
    size = file.size;
    if (size <= (isArchive(item) ? batch.max_archive_bytes : batch.max_bytes)) return file;
  } catch {
    if (isManifest(item)) throw new ApiError(400, "The manifest has changed or cannot be opened. Choose it again.", "invalid");
  }
  await post("unsent", { json: { file: item.name.toWellFormed(), size }, headers: { "Idempotency-Key": item.key } });
  return null;
}

function sendAlone(item, file) {
  const headers = { "Idempotency-Key": item.key, "File-Name": encodeURIComponent(item.name.toWellFormed()) };
  if (!isArchive(item) && !isList(item)) return post("files", { body: file, headers });
  return sendAsking(item, (ask) => sendWatched(`${item.manifest ? "manifest" : "files"}?ask=${ask}`, item, file, headers));
}

// The server may ask about a manifest's columns, and then takes it when it is sent again.
async function sendAsking(item, send) {
  for (let ask = checkColumns.checked ? "always" : "if_unsure"; ; ask = "if_unsure") {
    const question = await retrying(() => send(ask));
    if (!question) return;
    show(columns);
    const answer = await askColumns(columns, question);
    if (!answer) throw new ApiError(400, `${item.name} was not read.`, "invalid");
    show(sending);
    await post("columns", { json: { columns: answer } });
  }
}

// With XMLHttpRequest, since fetch cannot tell how much of a body has gone. Gives the server's question, if any.
function sendWatched(action, item, file, headers) {
  const request = new XMLHttpRequest();
  request.open("POST", `/api/v1/batches/${batch.id}/${action}`);
  request.responseType = "json";
  const csrf = document.querySelector("meta[name=csrf-token]").content;
  for (const header of Object.entries({ ...headers, "X-CSRFToken": csrf })) request.setRequestHeader(...header);
  if (isArchive(item)) followArchive(request, file);
  return new Promise((resolve, reject) => {
    request.onloadend = () => {
      const { code, message = "The server cannot be reached.", detail } = request.response ?? {};
      if (request.status === 201 || code === "which_columns") resolve(code && detail);
      else reject(new ApiError(request.status, request.status === 400 ? `${item.name}: ${message}` : message, code));
    };
    request.send(file);
  });
}

function followArchive(request, file) {
  const megabytes = (bytes) => number(Math.round(bytes / 1e6));
  request.upload.onprogress = ({ loaded }) =>
    showProgress(`Sent ${megabytes(loaded)} of ${megabytes(file.size)} MB of a ZIP`, loaded / file.size);
  request.upload.onload = async () => {
    while (request.readyState !== request.DONE) {
      const now = await call("GET", `/api/v1/batches/${batch.id}`).catch(() => null);
      if (now && request.readyState !== request.DONE) showProgress(`Unpacking: ${number(now.received)} received`, null);
      await pause(1000);
    }
  };
}

const post = (action, options) => retrying(() => call("POST", `/api/v1/batches/${batch.id}/${action}`, options));

async function retrying(attempt) {
  for (const seconds of RETRY_SECONDS) {
    try {
      return await attempt();
    } catch (error) {
      if (error.status !== 0 && !(error.status > 500)) throw error;
      await pause(1000 * seconds);
    }
  }
  return attempt();
}

function showProgress(text = `Sent ${number(sent)} of ${number(total)}`, share = sent / total) {
  sending.querySelector("h2").textContent = text;
  const bar = sending.querySelector("progress");
  if (share === null) bar.removeAttribute("value");
  else bar.value = share;
}

function leave() {
  sending.hidden = true;
  location.assign(`/batches/${batch.id}`);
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
  if (!trouble.hidden) start();
});
form.elements.pattern.addEventListener("input", () => preview.hidden || showPreview());
preview.querySelector("button.primary").addEventListener("click", upload);
preview.querySelector("button.plain").addEventListener("click", () => show(drop));
sending.querySelector("button").addEventListener("click", async () => {
  if (!batch) return;
  cancelled = true;
  await post("cancel").finally(leave);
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
  if (sending.hidden && columns.hidden) add(await fromDrop(event.dataTransfer));
});

addEventListener("beforeunload", (event) => {
  if (!sending.hidden || !columns.hidden) event.preventDefault();
});
// The Back button may restore this page with the last batch, and its patient, still in it.
addEventListener("pageshow", (event) => event.persisted && location.reload());

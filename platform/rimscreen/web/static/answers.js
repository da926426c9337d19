// Previews a hospital's spreadsheet, and then records it. The file stays in the browser meanwhile.
import { call } from "./api.js";

const [panel, input, verdict, button, lines] = ["answers", "sheet", "verdict", "apply", "lines"].map((id) => document.getElementById(id));
const conditions = JSON.parse(panel.dataset.conditions);
const rows = (count) => `${count.toLocaleString("en-GB")} ${count === 1 ? "row" : "rows"}`;
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const ORDER = ["refused", "new", "known"];
let sheet; // the bytes that were previewed, and their digest

function say(text, tone = "") {
  verdict.parentElement.hidden = false;
  verdict.textContent = text;
  verdict.className = tone && `notice ${tone}`;
}

function draw(answers, applied) {
  const badges = { new: ["good", applied ? "Recorded" : "To record"], known: ["neutral", "Already recorded"], refused: ["bad", "Left out"] };
  const manySheets = new Set(answers.lines.map((line) => line.sheet)).size > 1;
  const body = make("tbody");
  for (const line of answers.lines.toSorted((one, other) => ORDER.indexOf(one.status) - ORDER.indexOf(other.status))) {
    const row = body.insertRow();
    const [tone, word] = badges[line.status];
    const day = line.attended_on && new Date(line.attended_on).toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });
    row.append(make("td", { className: "number day", textContent: manySheets ? `Sheet ${line.sheet}, ${line.row}` : line.row }));
    row.insertCell().append(line.study_id ? make("a", { href: `${panel.dataset.studies}/${line.study_id}`, target: "_blank", textContent: line.patient_id }) : line.patient_id);
    for (const text of [day, conditions[line.diagnoses.R], conditions[line.diagnoses.L]]) row.append(make("td", { className: "day", textContent: text ?? "" }));
    row.insertCell().append(make("span", { className: `badge ${tone}`, textContent: word }), " ", line.reason ?? "");
  }
  lines.querySelector("tbody").replaceWith(body);
  lines.hidden = false;
  const { new: fresh, known, refused } = answers.counts;
  const parts = [`${rows(fresh)} ${applied ? "recorded" : "to record"}`, known && `${rows(known)} already recorded`, refused && `${rows(refused)} left out`];
  say(`${parts.filter(Boolean).join(", ")}.${applied ? "" : " Nothing has changed yet."}`, refused ? "warn" : applied ? "good" : "");
  button.textContent = `Record ${rows(fresh)}`;
  button.hidden = applied || !fresh;
}

async function send(url, body, applied) {
  button.hidden = input.disabled = true;
  say(applied ? "Recording…" : "Reading…");
  try {
    const answers = await call("POST", url, { body });
    sheet = { body, digest: answers.digest };
    draw(answers, applied);
    if (applied) document.getElementById("awaited")?.remove(); // which is now out of date
  } catch (error) {
    lines.hidden = true;
    if (applied && error.code === "stale_page") await send(panel.dataset.preview, body, false);
    say(error.message, "bad");
  } finally {
    input.disabled = false;
  }
}

input.addEventListener("click", () => (input.value = "")); // or the same file, once mended, would be no change
input.addEventListener("change", async () => input.files.length && send(panel.dataset.preview, await input.files[0].arrayBuffer(), false));
button.addEventListener("click", () => send(`${panel.dataset.apply}?digest=${sheet.digest}`, sheet.body, true));

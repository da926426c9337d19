// Asks which of a manifest's columns is which.

const MEANINGS = {
  "": "Not used",
  file: "File name",
  patient_id: "Patient id",
  eye: "Eye",
  date: "Visit date",
  name: "Patient's name",
  birth_date: "Birth date",
  site: "Site",
  camera: "Camera",
  iop: "Pressure of the row's eye",
  iop_right: "Right eye's pressure",
  iop_left: "Left eye's pressure",
  iop_method: "Pressure's method",
  acuity: "Acuity",
  field: "Visual field's result",
  family_history: "Family history",
  known_glaucoma: "Known glaucoma",
  dilated: "Dilation",
  note: "Note",
  sex: "Sex",
  address: "Address",
  language: "Language",
  doctor: "Family doctor",
  doctor_address: "Doctor's address",
  diagnosis: "Diagnosis, in a validation set",
};

// Gives { heading: meaning }, or null if the user gives up.
export function askColumns(part, { headings, columns, examples }) {
  const choices = new Map();
  const rows = headings.flatMap((heading, at) => {
    if (!heading) return [];
    const row = document.createElement("tr");
    const select = document.createElement("select");
    select.append(...Object.entries(MEANINGS).map(([value, label]) => new Option(label, value)));
    select.value = columns[at] ?? "";
    select.ariaLabel = `${heading} holds`;
    row.insertCell().textContent = heading;
    row.insertCell().textContent = examples.map((cells) => cells[at]).filter(Boolean).join(", ");
    row.insertCell().append(select);
    choices.set(select, heading);
    return [row];
  });
  part.querySelector("tbody").replaceChildren(...rows);
  const [use, giveUp] = part.querySelectorAll("button");
  const hint = part.querySelector("[role=status]");

  function check() {
    const held = [...choices.keys()].map((select) => select.value).filter(Boolean);
    const twice = held.find((value, at) => held.indexOf(value) < at);
    const missing = ["file", "patient_id"].find((value) => !held.includes(value));
    const called = MEANINGS[twice ?? missing]?.toLowerCase();
    hint.textContent = twice ? `Only one column can hold the ${called}.` : missing ? `Which holds the ${called}?` : "";
    use.disabled = Boolean(called);
  }
  part.onchange = check;
  check();
  rows[0].querySelector("select").focus();
  return new Promise((resolve) => {
    use.onclick = () => resolve(Object.fromEntries([...choices].map(([select, heading]) => [heading, select.value || null])));
    giveUp.onclick = () => resolve(null);
  });
}

// The browser's part of `web/forms.py`.

const MILLISECONDS_OF_A_REPEAT = 2000;
const isTick = (field) => field.type === "checkbox" || field.type === "radio";
const fieldsOf = (form) => [...form.elements].filter((one) => one.name && one.matches("input:not([type=hidden], [type=file]), select, textarea"));

function isEdited(field) {
  if (isTick(field)) return field.checked !== field.defaultChecked;
  if (field.options) return field.selectedIndex !== Math.max(0, [...field.options].findIndex((one) => one.defaultSelected));
  return field.value !== field.defaultValue;
}

// Only what was edited is put back after a refusal, so the rest shows what is true now.
function noteEdits({ target: form, formData }) {
  if (form.getAttribute("method") !== "post") return;
  for (const field of fieldsOf(form).filter(isEdited)) formData.append("edited", isTick(field) ? `${field.name}=${field.value}` : field.name);
}

// The server takes a repeat once too. This spares it, and keeps the first answer on its way.
let last = {};
function dropRepeat(event) {
  const { target: form, submitter, timeStamp } = event;
  if (form.getAttribute("method") !== "post" || event.defaultPrevented) return;
  const sent = `${actionOf(form, submitter)}?${new URLSearchParams(new FormData(form, submitter))}`;
  if (sent === last.sent && timeStamp - last.timeStamp < MILLISECONDS_OF_A_REPEAT) event.preventDefault();
  else last = { sent, timeStamp };
}

function actionOf(form, button) {
  return new URL(button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "", location.href).pathname;
}

function putBack(notice) {
  const typed = JSON.parse(notice.dataset.typed);
  const edited = new Set(typed.edited);
  const sentIt = (button) =>
    button.type === "submit" && button.form && actionOf(button.form, button) === notice.dataset.action && (!button.name || typed[button.name]?.includes(button.value));
  const form = [...document.querySelectorAll("button")].find(sentIt)?.form;
  if (!form) return;
  for (const field of fieldsOf(form)) {
    if (isTick(field) && edited.has(`${field.name}=${field.value}`)) field.checked = typed[field.name]?.includes(field.value) ?? false;
    else if (edited.has(field.name) && typed[field.name]) field.value = typed[field.name][0];
  }
  for (let details = form; (details = details.parentElement?.closest("details")); ) details.open = true;
  if (form.popover) {
    (form.querySelector(".stack") ?? form).prepend(notice);
    form.showPopover();
  } else if (edited.size && form.getBoundingClientRect().bottom > innerHeight) {
    form.matches(".stack") ? form.prepend(notice) : form.before(notice);
    form.scrollIntoView({ block: "center" });
  }
}

addEventListener("formdata", noteEdits);
addEventListener("submit", dropRepeat);
document.querySelectorAll("[data-typed]").forEach(putBack);

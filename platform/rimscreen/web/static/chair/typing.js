// What is typed for a visit outlasts a reload, and the saving of the page's other form.

const fieldsOf = (form) => [...form.querySelectorAll("input:not([type=hidden], [type=checkbox]), select, textarea")];
const shownAs = (field) => (field.options ? ([...field.options].find((one) => one.defaultSelected)?.value ?? "") : field.defaultValue);
const editsIn = (form) => fieldsOf(form).filter((field) => field.value !== shownAs(field));

export function keepTyping(visit) {
  const forms = [...document.querySelectorAll("main form")];
  const keyOf = (form) => `typed-${visit}-${form.id}`;
  for (const form of forms) {
    for (const [name, was, value] of JSON.parse(sessionStorage.getItem(keyOf(form))) ?? []) {
      const field = form.elements.namedItem(name);
      if (field && shownAs(field) === was) field.value = value;
    }
    if (editsIn(form).length) form.closest("details")?.setAttribute("open", "");
    const keep = () =>
      sessionStorage.setItem(keyOf(form), JSON.stringify(editsIn(form).map((field) => [field.name, shownAs(field), field.value])));
    form.addEventListener("input", keep);
    keep(); // which forgets what has been saved
  }
  return {
    hasUnsaved: (form) => editsIn(form).length > 0,
    finishing: () => sessionStorage.setItem("finishing", JSON.stringify(forms.map(keyOf))),
  };
}

// Only once the server has said that the visit is finished.
export function forgetFinished() {
  if (document.querySelector(".flashed.good")) JSON.parse(sessionStorage.getItem("finishing"))?.forEach((key) => sessionStorage.removeItem(key));
  sessionStorage.removeItem("finishing");
}

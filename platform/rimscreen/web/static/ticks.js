// The box marked data-ticks-all ticks every other box of its form.
document.querySelector("[data-ticks-all]")?.addEventListener("change", ({ target }) => {
  for (const box of target.form.elements) if (box.type === "checkbox") box.checked = target.checked;
});

import { call } from "./api.js";

// On the document, since the page redraws itself while a version is being checked.
addEventListener("submit", async (event) => {
  const form = event.target.closest("#add-version");
  if (!form) return;
  event.preventDefault();
  const [button, trouble] = [form.querySelector("button"), form.querySelector("[role=alert]")];
  [button.disabled, trouble.hidden] = [true, true];
  try {
    await call("POST", form.dataset.url, { body: form.querySelector("input").files[0] });
    location.reload();
  } catch (error) {
    [trouble.textContent, trouble.hidden, button.disabled] = [error.message, false, false];
  }
});

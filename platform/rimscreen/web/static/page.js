// What every page does: keep itself up to date.
import { call, pause } from "./api.js";
import "./forms.js";

// A page with data-watch="URL" is drawn again whenever the answer from that URL changes.
async function watch() {
  let seen;
  let wait = 300;
  for (let watched; (watched = document.querySelector("[data-watch]")); ) {
    await pause(wait);
    wait = Math.min(wait * 1.1, 3000);
    try {
      const answer = JSON.stringify(await call("GET", watched.dataset.watch));
      if (answer !== seen && (await redraw())) seen = answer;
    } catch (error) {
      if (error.status >= 400 && error.status < 500) return location.reload();
    }
  }
}

// False if it must wait, because redrawing would throw away a form that someone has open.
async function redraw() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const main = document.querySelector("main");
  if (main.querySelector(":popover-open, details[open] form, :is(input, select, textarea):not([type=checkbox]):focus")) {
    return false;
  }
  const focused = document.activeElement.getAttribute("href");
  const flashed = main.querySelectorAll(":scope > .flashed");
  main.replaceChildren(...flashed, ...page.querySelector("main").childNodes);
  if (focused) main.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  return true;
}

// The masthead's menu closes at a click elsewhere, or at Escape.
function closeMenu({ type, key, target }) {
  const menu = document.querySelector(".menu[open]");
  if (menu && (type === "click" ? !menu.contains(target) : key === "Escape")) menu.open = false;
}

addEventListener("click", closeMenu);
addEventListener("keydown", closeMenu);
watch();

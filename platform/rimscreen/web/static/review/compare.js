// Today's discs against an earlier visit's, which the server has aligned: by flicker, or side by side.
// Both the way and the visit belong to the study on the desk, so the next one starts afresh.
import { current } from "./queue.js";

const WAYS = ["", "flicker", "beside"];
const NONE = "There is no earlier visit to compare with.";

const thens = () => [...current.form.querySelectorAll(".then")];
const visits = () => [...new Set(thens().sort((a, b) => b.dataset.day.localeCompare(a.dataset.day)).map((then) => then.dataset.visit))];

// Each earlier disc follows the zoom, pan and turn of today's. It changes only what differs, since it watches itself.
function follow() {
  if (!current) return;
  const set = (element, name, value) => element.getAttribute(name) === value || element.setAttribute(name, value);
  const { visit } = current.form.dataset;
  for (const shot of current.shots) {
    const own = [...shot.element.querySelectorAll(".then")];
    const chosen = own.find((then) => then.dataset.visit === visit) ?? own.find((then) => then.dataset.state === "aligned") ?? own[0];
    for (const part of shot.element.querySelectorAll("[data-visit]")) {
      part.classList.toggle("chosen", part.dataset.visit === chosen.dataset.visit);
    }
    const [picture, view] = [chosen?.querySelector("svg"), shot.panes[1]?.overlay.getAttribute("viewBox")];
    if (!picture || !view) continue;
    set(picture, "viewBox", view);
    set(picture.firstChild, "transform", `rotate(${shot.turned ? 180 : 0} ${shot.size[0] / 2} ${shot.size[1] / 2})`);
  }
}

function show(way) {
  if (way) current.form.dataset.compare = way;
  else delete current.form.dataset.compare;
  for (const side of current.sides) if (way && side.shot?.earlier) side.show(side.todays[0]);
  if (way && thens().some((then) => then.dataset.state === "pending")) current.refresh();
  follow();
  // So that both eyes flicker in step.
  for (const animation of current.form.getAnimations({ subtree: true })) animation.currentTime = 0;
}

export function compare() {
  if (!thens().length) return NONE;
  show(WAYS[(WAYS.indexOf(current.form.dataset.compare ?? "") + 1) % WAYS.length]);
}

export function compareFurtherBack() {
  if (!thens().length) return NONE;
  const shown = Math.min(...thens().filter((then) => then.matches(".chosen")).map((then) => visits().indexOf(then.dataset.visit)));
  const { dataset } = current.form;
  dataset.visit = visits()[((dataset.visit ? visits().indexOf(dataset.visit) : shown) + 1) % visits().length];
  show(dataset.compare ?? WAYS[1]);
}

new MutationObserver(follow).observe(document.getElementById("desk"), { subtree: true, childList: true, attributeFilter: ["viewBox"] });

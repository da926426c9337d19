// How pictures are shown. Red-free and the layout last from study to study; the rest starts afresh.
const station = document.getElementById("station");
const [brightness, contrast] = ["brightness", "contrast"].map((id) => document.getElementById(id));
const button = (act) => station.querySelector(`.tools [data-act=${act}]`);
const isOn = (act) => button(act).getAttribute("aria-pressed") === "true";
const LAYOUTS = ["both", "near", "far"];

function apply() {
  const filters = [
    isOn("redFree") && "url(#red-free)",
    brightness.value !== "1" && `brightness(${brightness.value})`,
    contrast.value !== "1" && `contrast(${contrast.value})`,
  ];
  station.style.setProperty("--filter", filters.filter(Boolean).join(" ") || "none");
  station.classList.toggle("no-outlines", !isOn("outlines"));
}

export function toggle(act, on = !isOn(act)) {
  button(act).setAttribute("aria-pressed", on);
  apply();
}

export function adjust(id, steps) {
  document.getElementById(id).stepUp(steps);
  apply();
}

export function nextLayout() {
  station.dataset.layout = LAYOUTS[(LAYOUTS.indexOf(station.dataset.layout ?? "both") + 1) % LAYOUTS.length];
}

export function resetLight() {
  brightness.value = contrast.value = 1;
  apply();
}

for (const slider of [brightness, contrast]) slider.addEventListener("input", apply);

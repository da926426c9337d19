// One eye's half of the workstation: which photograph it shows, and the grade entered for it.
import { Shot } from "./shot.js";

export class Side {
  constructor(element, onCorrected) {
    this.element = element;
    this.eye = element.dataset.eye;
    this.shots = [...element.querySelectorAll(".shot")].map((shot) => new Shot(shot, onCorrected));
    this.todays = this.shots.filter((shot) => !shot.earlier);
    this.photographed = Boolean(element.querySelector(".verdict").dataset.photographed);
    this.photographs = this.todays.filter((shot) => shot.eye).map((shot) => shot.id).sort().join() || this.eye;
    this.reason = element.querySelector("select");
    this.seen = new Set();
    element.querySelector(".tabs").addEventListener("click", ({ target }) => {
      if (target.dataset.shows) this.show(this.shots.find((shot) => String(shot.id) === target.dataset.shows));
    });
    this.show(this.todays[0]);
  }

  show(shot) {
    this.shot?.hold(null);
    this.shot = shot;
    this.seen.add(shot);
    for (const one of this.shots) one.element.hidden = one !== shot;
    if (this.element.isConnected) shot?.sharpen();
    this.mark();
  }

  nextPhotograph() {
    this.show(this.todays[(this.todays.indexOf(this.shot) + 1) % this.todays.length]);
  }

  nextVisit() {
    const earlier = this.shots.filter((shot) => shot.earlier);
    this.show(earlier[earlier.indexOf(this.shot) + 1] ?? this.todays[0]);
  }

  // A worrying photograph is never left hidden behind a better one.
  showMostWorrying() {
    const worrying = this.todays.filter((shot) => shot.evidence.dataset.suggestion === "refer");
    if (worrying.length && !worrying.includes(this.shot)) this.show(worrying[0]);
  }

  mark() {
    for (const shot of this.shots) {
      const tab = this.element.querySelector(`[data-shows="${shot.id}"]`);
      tab.setAttribute("aria-pressed", shot === this.shot);
      tab.classList.toggle("worrying", shot.evidence.dataset.suggestion === "refer");
      tab.classList.toggle("new", !shot.earlier && !this.seen.has(shot));
    }
    this.element.querySelector("[data-act=undo]").hidden = !this.shot?.redrawn;
    this.element.querySelector("[data-act=move]").hidden = !this.shot?.eye;
    this.element.querySelector(".fixes").hidden = !this.todays.includes(this.shot);
    this.element.querySelector(".nothing")?.toggleAttribute("hidden", Boolean(this.shot));
    if (this.reason) this.reason.hidden = this.grade !== "ungradable";
  }

  get grade() {
    return this.element.querySelector(".verdict :checked:is(input)")?.value;
  }

  set grade(verdict) {
    const choice = this.element.querySelector(`.verdict input[value="${verdict}"]`);
    if (choice) choice.checked = true;
  }

  get findings() {
    return [...this.element.querySelectorAll(".findings input")];
  }

  get entry() {
    const findings = this.findings.filter((box) => box.checked).map((box) => box.value);
    return { grade: this.grade, reason: this.reason?.value || null, findings };
  }

  set entry({ grade, reason, findings }) {
    this.grade = grade;
    if (this.reason) this.reason.value = reason ?? "";
    for (const box of this.findings) box.checked = findings.includes(box.value);
  }

  // An eye that nobody has seen must not be passed.
  get passedUnseen() {
    const own = this.todays.filter((shot) => shot.eye);
    return this.grade === "no_refer" && own.every((shot) => shot.unseen);
  }
}

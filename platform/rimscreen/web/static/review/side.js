// One eye's half of the workstation: which photograph it shows, and the grade entered for it.
import { Shot } from "./shot.js";

export class Side {
  constructor(element, onCorrected) {
    this.element = element;
    this.eye = element.dataset.eye;
    this.shots = [...element.querySelectorAll(".shot")].map((shot) => new Shot(shot, onCorrected));
    this.todays = this.shots.filter((shot) => !shot.earlier);
    this.own = this.todays.filter((shot) => shot.eye); // the rest are of an eye that is not known
    this.photographed = this.own.length > 0;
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

  get worrying() {
    return this.todays.filter((shot) => shot.evidence.dataset.suggestion === "refer");
  }

  // A worrying photograph is never left hidden behind a better one.
  showMostWorrying() {
    if (this.worrying.length && !this.worrying.includes(this.shot)) this.show(this.worrying[0]);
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
    if (this.reason?.hidden) this.reason.value = "";
  }

  get grade() {
    return this.element.querySelector(".verdict :checked:is(input)")?.value ?? null;
  }

  set grade(verdict) {
    const choice = this.element.querySelector(`.verdict input[value="${verdict}"]`);
    if (choice) choice.checked = true;
    if (this.reason) this.reason.value = "";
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

  // After a change of eye, its entry may be a blend of these, one for each photograph.
  remember(entries) {
    this.brought = { entries, blended: JSON.stringify(this.entry) };
  }

  entryOf(shot) {
    const { entries, blended } = this.brought;
    return (blended === JSON.stringify(this.entry) && entries?.get(shot.id)) || this.entry;
  }

  // An eye that nobody has seen must not be passed.
  get passedUnseen() {
    return this.grade === "no_refer" && this.own.every((shot) => shot.unseen);
  }

  get passedUnscored() {
    return this.grade === "no_refer" && this.own.every((shot) => shot.element.dataset.status !== "scored");
  }
}

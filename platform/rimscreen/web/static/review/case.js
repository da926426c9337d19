// One review on the desk, from impression to grade.
import { Shelf, insist, send } from "./outbox.js";
import { Side } from "./side.js";

const drafts = new Shelf("draft", 2);
const NAMES = { R: "right", L: "left" };

async function fetchForm(id) {
  const html = await insist("GET", `/review/${id}/case`);
  return Object.assign(document.createElement("template"), { innerHTML: html }).content.querySelector("form");
}

export class Case {
  // Ready to show: its first pictures are decoded.
  static async load(lease, say) {
    const loaded = new Case(lease, document.adoptNode(await fetchForm(lease.id)), say);
    await Promise.all(loaded.sides.map((side) => side.shot?.loaded));
    return loaded;
  }

  constructor(lease, form, say) {
    Object.assign(this, { form, say, id: lease.id, study: lease.study_id, changes: 0 });
    this.path = `/api/v1/reviews/${lease.id}`;
    this.sides = [...form.querySelectorAll(".side")].map((side) => new Side(side, (change) => this.correct(change)));
    this.activate(this.sides.find((side) => side.shot) ?? this.sides[0]);
    for (const side of this.sides) {
      for (const kind of ["pointerdown", "focusin", "wheel"]) side.element.addEventListener(kind, () => this.activate(side));
    }
    form.addEventListener("input", ({ target }) => {
      // Two ungradable eyes mostly have one cause.
      if (target === this.active.reason && this.other.reason && !this.other.reason.hidden && !this.other.reason.dataset.chosen) {
        this.other.reason.value = target.value;
      }
      target.dataset.chosen = "yes";
      this.say(null);
      this.entered();
    });
    form.addEventListener("submit", (event) => event.preventDefault());
    this.restore();
  }

  get masked() {
    return this.form.classList.contains("masked");
  }

  get shots() {
    return this.sides.flatMap((side) => side.shots);
  }

  get other() {
    return this.sides.find((side) => side !== this.active);
  }

  get entry() {
    const { urgent, note } = this.form.elements;
    const eyes = Object.fromEntries(this.sides.map((side) => [side.eye, side.entry]));
    return { eyes, urgent: urgent.checked, note: note.value };
  }

  get flagged() {
    const { eyes, urgent, note } = this.entry;
    return urgent || note.trim() || Object.values(eyes).some(({ findings }) => findings.includes("disc_haemorrhage"));
  }

  activate(side) {
    if (side !== this.active) this.active?.shot?.hold(null);
    this.active = side;
    for (const one of this.sides) one.element.classList.toggle("active", one === side);
  }

  resetView() {
    for (const shot of this.shots) {
      if (shot.unseen) shot.reload();
      for (const pane of shot.panes) pane.reset();
    }
    for (const side of this.sides) side.shot?.sharpen();
  }

  shown() {
    this.resetView();
    if (!this.masked) for (const side of this.sides) side.showMostWorrying();
    this.form.querySelector("h1").focus();
    // The page may have closed between the key and the impression's answer.
    if (this.masked && this.sides.some((side) => side.photographed && side.grade)) this.entered();
  }

  restore() {
    const impression = JSON.parse(this.form.dataset.impression);
    if (impression) for (const side of this.sides) side.grade = impression[side.eye];
    const draft = drafts.get(this.study);
    if (draft) {
      this.form.elements.urgent.checked = draft.urgent;
      this.form.elements.note.value = draft.note;
      // An entry goes with its photographs, to whichever eye they are of now.
      for (const side of this.sides) if (draft.eyes[side.photographs]) side.entry = draft.eyes[side.photographs];
    }
    for (const side of this.sides) side.mark();
  }

  saveDraft() {
    const eyes = Object.fromEntries(this.sides.map((side) => [side.photographs, side.entry]));
    drafts.put(this.study, { ...this.entry, eyes });
  }

  setGrades(right, left) {
    // A referral meant for one photograph must never come out as a pass of the other.
    const referred = this.sides.filter((side, index) => [right, left][index] === "refer");
    const meant = referred.length ? referred : right === "ungradable" ? [] : this.sides;
    if (meant.length && !meant.some((side) => side.photographed)) {
      const unplaced = this.shots.some((shot) => !shot.eye);
      return this.say(unplaced ? "First say which eye the photograph is of." : "That eye has no photograph.");
    }
    for (const [index, side] of this.sides.entries()) if (side.photographed) side.grade = [right, left][index];
    this.entered();
  }

  async entered() {
    this.saveDraft();
    for (const side of this.sides) side.mark();
    if (!this.masked || this.unmasking || !this.sides.every((side) => side.grade)) return;
    this.unmasking = true;
    // If it is refused, an impression is in already or the review has ended. The refresh shows which.
    await send(`${this.path}/impression`, { eyes: this.entry.eyes }).catch((error) => this.say(error.message));
    await this.refresh();
    this.unmasking = false;
    for (const side of this.sides) side.showMostWorrying();
  }

  // Only the latest of a run of changes is drawn, so that a held key is not pulled back.
  async correct(change) {
    const number = ++this.changes;
    clearTimeout(this.timer);
    if (this.unsent && this.unsent.photograph_id !== change.photograph_id) this.sendCorrection();
    this.unsent = change;
    this.timer = setTimeout(() => this.sendCorrection().then(() => number === this.changes && this.refresh()), 80);
  }

  async sendCorrection() {
    const change = this.unsent;
    this.unsent = null;
    if (change) await send(`${this.path}/corrections`, change).catch((error) => this.say(error.message));
  }

  async refresh() {
    const changes = this.changes;
    const fresh = await fetchForm(this.id).catch((error) => this.onLost(error));
    if (!fresh) return;
    for (const part of this.form.querySelectorAll("[data-part]")) {
      part.replaceWith(fresh.querySelector(`[data-part="${part.dataset.part}"]`) ?? part);
    }
    this.form.classList.toggle("masked", fresh.classList.contains("masked"));
    if (changes === this.changes) for (const shot of this.shots) if (!shot.drag) shot.read();
    for (const side of this.sides) side.mark();
  }

  // What is still needed before the grade can be confirmed, if anything.
  lacking() {
    for (const side of this.sides) {
      const name = NAMES[side.eye];
      if (!side.grade) return this.masked ? "Give your impression first." : `Grade the ${name} eye.`;
      if (side.passedUnseen) return `The ${name} eye's photograph is not shown, so it cannot be passed.`;
      if (side.grade === "ungradable" && side.reason && !side.reason.value) {
        side.reason.focus();
        const reasons = [...side.reason.options].slice(1).map(({ text }) => `(${text[0]})${text.slice(1)}`);
        return `Why is the ${name} eye ungradable? ${reasons.join(", ")}`;
      }
    }
    return null;
  }

  async submit(ifUngraded) {
    for (const side of this.sides) side.grade ??= ifUngraded;
    this.sendCorrection();
    this.form.inert = true;
    try {
      await send(`${this.path}/grade`, this.entry);
      drafts.remove(this.study);
    } finally {
      this.form.inert = false;
    }
  }
}

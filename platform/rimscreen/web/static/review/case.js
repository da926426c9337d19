// One review on the desk, from impression to grade.
import { BLANK, NAMES, blend, isFlagged, isNormal } from "./entries.js";
import { ask, say } from "./machine.js";
import { insist, keep, send, unique } from "./outbox.js";
import { Side } from "./side.js";

const TAB = unique();
const [TYPING_PAUSE, DRAWING_PAUSE] = [250, 80]; // milliseconds; only the last of a run of changes is sent

async function fetchForm(path) {
  const html = await insist("GET", path);
  return Object.assign(document.createElement("template"), { innerHTML: html }).content.querySelector("form");
}

export class Case {
  static formPath = (review) => `/review/${review}/case`;

  // Ready to show: its first pictures are decoded. `rest` returns to the study after a question.
  static async load(lease, rest) {
    const loaded = new this(lease, document.adoptNode(await fetchForm(this.formPath(lease.id))), rest);
    await Promise.all(loaded.sides.map((side) => side.shot?.loaded));
    return loaded;
  }

  constructor(lease, form, rest) {
    Object.assign(this, { form, rest, id: lease.id, name: form.querySelector("h1").textContent, changes: 0, savedChanges: 0 });
    this.path = `/api/v1/reviews/${lease.id}`;
    this.releasePath = `${this.path}/release`;
    this.sides = [...form.querySelectorAll(".side")].map((side) => new Side(side, (shot) => this.corrected(shot)));
    this.activate(this.sides.find((side) => side.shot) ?? this.sides[0]);
    for (const side of this.sides) {
      for (const kind of ["pointerdown", "focusin", "wheel"]) side.element.addEventListener(kind, () => this.activate(side));
    }
    form.addEventListener("submit", (event) => event.preventDefault());
    this.restore();
    for (const side of this.sides) side.remember(lease.entries);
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
    const { urgent, note, review_months: months } = this.form.elements;
    const eyes = Object.fromEntries(this.sides.map((side) => [side.eye, side.entry]));
    return { eyes, urgent: urgent.checked, note: note.value, review_months: Number(months.value) || null };
  }

  get flagged() {
    return isFlagged(this.entry);
  }

  get unexplained() {
    return this.sides.filter((side) => side.grade === "ungradable" && side.reason?.value === "");
  }

  // Two ungradable eyes mostly have one cause.
  explain(reason) {
    for (const side of this.unexplained) side.reason.value = reason;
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
    if (this.drafted) this.saveDraft().catch((error) => this.refused(error)); // now it is this tab's to change
  }

  // Both come from the review, so neither outlasts its round. Neither unmasks anything.
  restore() {
    const [impression, draft] = [this.form.dataset.impression, this.form.dataset.draft].map((json) => JSON.parse(json));
    if (impression) for (const side of this.sides) side.grade = impression[side.eye];
    if (draft) {
      this.form.elements.urgent.checked = draft.urgent;
      this.form.elements.note.value = draft.note ?? "";
      this.form.elements.review_months.value = draft.review_months ?? "";
      for (const side of this.sides) if (draft.eyes[side.eye]) side.entry = draft.eyes[side.eye];
    }
    this.drafted = Boolean(draft);
    for (const side of this.sides) side.mark();
  }

  entered({ typing } = {}) {
    for (const side of this.sides) side.mark();
    const isImpression = !typing && this.masked && !this.unmasking && this.sides.every((side) => side.grade);
    if (isImpression) this.unmasking = this.giveImpression();
    if (isImpression && !this.drafted && isNormal(this.entry)) return; // the impression says it all
    this.saveDraft({ delay: typing && TYPING_PAUSE })?.catch((error) => this.refused(error));
  }

  // The server passes a draft's referral, flag or note to a senior if the review ends without them.
  // Once it has ended, each draft would be another flag, so only the `last` is sent.
  saveDraft({ delay, last } = {}) {
    this.drafted = true;
    const [path, draft] = [`${this.path}/draft`, { ...this.entry, tab: TAB, ticket: this.form.dataset.ticket }];
    if (this.lost && !last) return void keep(path, draft, TAB);
    return send(path, draft, { slot: TAB, delay });
  }

  async giveImpression() {
    // If it is refused, an impression is in already or the review has ended. The refresh shows which.
    await send(`${this.path}/impression`, { eyes: this.entry.eyes }).catch((error) => this.refused(error));
    await this.refresh();
    if (this.masked && !this.lost) this.unmasking = null;
    for (const side of this.sides) side.showMostWorrying();
  }

  // The study stays on the desk until Enter: keys meant for it must not land on the next one.
  refused(error) {
    if (this.leaving) return;
    if (!["review_ended", "sent_to_senior"].includes(error.code) && error.status !== 404) return say(error.message);
    this.lost = true;
    this.form.querySelector(".lost span").textContent = error.message;
    this.form.querySelector(".lost").hidden = false;
    this.form.classList.add("ended");
  }

  async corrected(shot) {
    if (shot.spills) {
      shot.inDoubt = true;
      const kept = await ask("The cup reaches outside the disc, which leaves no rim there. Keep it so?", { y: "Yes, keep it" });
      shot.inDoubt = false;
      if (!kept) shot.takeBack();
      this.rest();
      if (!kept) return;
    }
    const number = ++this.changes;
    const options = { slot: shot.id, delay: DRAWING_PAUSE };
    const sent = send(`${this.path}/corrections`, shot.settle(), options);
    for (const side of this.sides) side.mark();
    await sent.catch((error) => this.refused(error));
    this.savedChanges = number;
    if (number === this.changes && !this.lost) await this.refresh();
  }

  async renew() {
    await insist("POST", `${this.path}/renew`).catch((error) => this.refused(error));
  }

  async refresh() {
    const saved = this.savedChanges;
    // A page's refusal has no code or sentence, so the API is asked why.
    const fresh = await fetchForm(this.constructor.formPath(this.id)).catch(() => this.renew());
    if (!fresh) return;
    for (const part of this.form.querySelectorAll("[data-part]")) {
      part.replaceWith(fresh.querySelector(`[data-part="${part.dataset.part}"]`) ?? part);
    }
    this.form.classList.toggle("masked", fresh.classList.contains("masked"));
    // An answer from before the latest change would pull the outlines back.
    if (saved === this.changes) for (const shot of this.shots) if (!shot.drag && !shot.inDoubt) shot.read();
    for (const side of this.sides) side.mark();
  }

  // What is still needed before the grade can be confirmed, if anything.
  lacking() {
    if (this.masked && this.sides.some((side) => side.photographed) && this.sides.every((side) => !side.photographed || !side.grade)) {
      return "Give your impression first.";
    }
    for (const side of this.sides) {
      if (!side.grade) return `Grade the ${NAMES[side.eye]} eye.`;
      if (side.passedUnseen) return `The ${NAMES[side.eye]} eye's photograph is not shown, so it cannot be passed.`;
    }
    return null;
  }

  submit() {
    return send(`${this.path}/grade`, this.entry);
  }

  skip() {
    return send(`${this.path}/skip`);
  }

  // `moves` gives photographs' new eyes. What was entered for each photograph goes with it.
  async changeEyes(moves) {
    const shots = this.sides.flatMap((side) => side.todays);
    const entries = new Map(this.sides.flatMap((side) => side.own.map((shot) => [shot.id, side.entryOf(shot)])));
    const eyes = {};
    let blended;
    for (const side of this.sides) {
      const parts = shots.filter((shot) => (moves.get(shot.id) ?? shot.eye) === side.eye).map((shot) => entries.get(shot.id) ?? BLANK);
      if (parts.length) eyes[side.eye] = blend(parts);
      if (new Set(parts.map((part) => JSON.stringify(part))).size > 1) blended = side.eye;
    }
    const changes = [...moves].map(([photograph_id, eye]) => ({ photograph_id, eye }));
    const lease = await send(`${this.path}/eyes`, { changes, draft: { ...this.entry, eyes, tab: TAB } });
    return { lease, entries, blended };
  }
}

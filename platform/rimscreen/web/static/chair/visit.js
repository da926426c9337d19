// One visit's two slots, and the way on to the next patient.

import { call, pause } from "../api.js";
import { keepTyping } from "./typing.js";
import { SIDES, addressOf, button, element, rescue } from "./parts.js";

const CHECKS = {
  other_eye: ["warn", "The other eye?"],
  sending: ["busy", "Sending"],
  stalled: ["warn", "Not sent yet"],
  pending: ["busy", "Checking"],
  good: ["good", "Good"],
  failed: ["warn", "Not checked"],
  poor: ["warn", "Poor"],
  ungradable: ["bad", "Ungradable"],
  absent: ["neutral", "Absent"],
};
const OTHER = { R: "L", L: "R" };
const MILLISECONDS_OF_PATIENCE = 15_000;

export class Visit {
  #previews = new Map(); // the browser's own copy of each photograph, by its id
  #notices = { R: null, L: null };
  #drawn = {};
  #asked = 0;
  #polling = false;
  #held = null; // the button whose form waits for the photographs to be sent

  constructor(api, pages, outbox) {
    this.root = document.getElementById("slots");
    this.id = Number(this.root.dataset.visit);
    this.state = JSON.parse(this.root.dataset.slots);
    Object.assign(this, { outbox, api: `${api}/${this.id}`, rootApi: api.replace(/\/visits$/, ""), page: `${pages}/${this.id}` });
    this.vouched = new Set(JSON.parse(sessionStorage.getItem("vouched-eyes")));
    this.told = new Set(this.state.unfiled.map((one) => one.key));
    this.typing = keepTyping(this.id);
    for (const slot of this.root.children) this.#wire(slot);
    addEventListener("submit", (event) => this.#beforeLeaving(event), { capture: true });
    addEventListener("online", () => this.draw());
    addEventListener("offline", () => this.draw());
    this.#poll();
  }

  #wire(slot) {
    const eye = slot.dataset.eye;
    const take = (files) => {
      const [file] = files;
      this.#notices[eye] = null;
      if (files.length > 1) this.#notices[eye] = "Put one photograph at a time in a slot. None of those was taken.";
      else if (file?.size > Number(this.root.dataset.maxBytes)) this.#notices[eye] = "That file is too large to be a photograph.";
      else if (file) this.outbox.add(this.id, eye, file);
      this.draw();
    };
    for (const input of slot.querySelectorAll("input")) {
      input.onchange = () => {
        take([...input.files]);
        input.value = "";
      };
      if (input.files.length) queueMicrotask(input.onchange); // it was chosen before this script had loaded
    }
    slot.onclick = ({ target }) => {
      const act = target.closest("[data-act]")?.dataset.act;
      if (act === "absent") this.#act(eye, `${this.rootApi}/studies/${this.id}/absent-eye`, { eye: this.state.absent_eye ? null : eye });
      else if (act) slot.querySelector(`input.${act}`).click();
    };
    slot.ondragover = () => slot.classList.add("over");
    slot.ondragleave = () => slot.classList.remove("over");
    slot.ondrop = ({ dataTransfer }) => {
      slot.classList.remove("over");
      take([...dataTransfer.files]);
    };
  }

  // The server has answered for a file.
  async heed(item, line) {
    const known = new Set(this.state.photographs.map((one) => one.id));
    await this.#refresh();
    const fresh = this.state.photographs.filter((one) => !known.has(one.id));
    if (fresh.length === 1) this.#previews.set(fresh[0].id, addressOf(item));
    if (fresh.length === 1 && fresh[0].eye !== item.eye) this.#notices[item.eye] = line.reason;
    this.#poll();
  }

  async #refresh() {
    const asked = ++this.#asked;
    const state = await call("GET", `${this.api}/slots`, { seconds: 10 });
    if (asked < this.answered) return;
    Object.assign(this, { state, answered: asked });
    for (const { key, reason } of state.unfiled.filter((one) => !this.told.has(one.key))) {
      this.told.add(key);
      this.#notices[key?.[0] === "L" ? "L" : "R"] = reason;
    }
  }

  async #poll() {
    if (this.#polling) return;
    this.#polling = true;
    const began = Date.now();
    while (this.state.photographs.some((one) => one.check === "pending")) {
      this.slow = Date.now() - began > MILLISECONDS_OF_PATIENCE;
      await pause(this.slow ? 2000 : 120);
      await this.#refresh().catch(() => pause(1000));
      this.draw();
    }
    this.#polling = this.slow = false;
  }

  async #act(eye, url, json = {}, done = null) {
    const notice = await call("POST", url, { json, seconds: 20 }).then(() => done, (error) => error.message);
    await this.#refresh().catch(() => {});
    this.#notices = { R: null, L: null, [eye]: notice };
    this.draw();
  }

  // What a slot holds, with the one that needs the clinic's eye, or else the best, first.
  #shots(eye) {
    const sending = this.outbox.waiting(this.id).filter((one) => one.eye === eye).map((item) => ({
      check: item.stalled ? "stalled" : "sending",
      advice: item.stalled && `${item.stalled} The photograph is kept here, and will be sent as soon as it can be.`,
      picture: addressOf(item),
    }));
    const filed = this.state.photographs.filter((one) => one.eye === eye || (!one.eye && eye === "R")).map((one) => ({
      ...one,
      ...(one.check === "other_eye" && this.vouched.has(`${one.id}${eye}`) && { check: one.poor ? "poor" : "good", advice: one.poor }),
      ...(one.check === "pending" && this.slow && { advice: "It is safely stored, but the check is slow. Judge it by eye if you cannot wait." }),
      picture: this.#previews.get(one.id) ?? (one.check === "pending" ? null : this.#stored(one.id)),
    }));
    const rank = (shot) => Object.keys(CHECKS).indexOf(shot.check);
    return [...filed, ...sending].reverse().sort((a, b) => rank(a) - rank(b));
  }

  #stored(id) {
    return `${this.page}/photographs/${id}.jpg`;
  }

  #fixes(eye, shot) {
    if (!shot.id) return [];
    const its = `${this.api}/photographs/${shot.id}`;
    const report = (kind) => this.#act(eye, `${this.rootApi}/photographs/${shot.id}/mistakes`, { kind }, "It has gone to graders, so a manager will put it right.");
    const move = () => (shot.open ? this.#act(eye, `${its}/eye`, { eye: OTHER[eye] }) : report("eye"));
    const takeOut = () => (shot.open ? this.#act(eye, `${its}/take-out`, {}, "It is taken out. Put it in its own patient's slot, or else a manager will settle it.") : report("patient"));
    const vouch = () => {
      sessionStorage.setItem("vouched-eyes", JSON.stringify([...this.vouched.add(`${shot.id}${eye}`)]));
      this.draw();
    };
    const doubted = shot.check === "other_eye";
    return [
      button(`Move to ${SIDES[OTHER[eye]]} eye`, move, doubted ? "primary" : "plain"),
      ...(doubted ? [button(`It is the ${SIDES[eye]} eye`, vouch)] : []),
      button("Not this patient", takeOut, "plain"),
    ];
  }

  #show(image, shot) {
    // A browser cannot show DICOM or TIFF, so those wait for the server's picture.
    image.onerror = () => {
      image.hidden = true;
      if (this.#previews.delete(shot.id)) this.draw();
    };
    image.hidden = !shot?.picture;
    if (shot?.picture && (image.getAttribute("src") !== shot.picture || !image.naturalWidth)) image.src = shot.picture;
    return image;
  }

  #drawSlot(slot) {
    const eye = slot.dataset.eye;
    const shots = this.#shots(eye);
    const [first, ...rest] = shots;
    const absent = this.state.absent_eye === eye;
    const check = absent ? "absent" : first?.check;
    const refused = this.outbox.items.filter((one) => one.visit === this.id && one.eye === eye && one.refused);
    const mayBeAbsent = absent || (!first && !this.state.absent_eye && this.state.photographs.length > 0);
    // Redrawing would take a button from under a finger.
    const look = JSON.stringify([shots, check, this.#notices[eye], refused.map((one) => one.key), mayBeAbsent]);
    if (this.#drawn[eye] === look) return check;
    this.#drawn[eye] = look;

    const [tone, word] = CHECKS[check] ?? ["", ""];
    Object.assign(slot.querySelector("header .badge"), { className: `badge ${tone}`, textContent: word, hidden: !check });
    slot.querySelector(".frame").className = `frame ${tone}`;
    this.#show(slot.querySelector(".frame img"), first);
    slot.querySelector(".said").replaceChildren(
      ...(this.#notices[eye] ? [element("p", "notice warn", this.#notices[eye])] : []),
      ...refused.map((item) => element("div", "notice bad", item.refused, element("div", "acts", ...rescue(this.outbox, item)))),
      ...(first?.advice ? [element("p", `notice ${tone}`, first.advice)] : []),
      ...(check === "other_eye" ? [element("div", "acts", ...this.#fixes(eye, first))] : []),
    );
    slot.querySelector(".fixes").replaceChildren(...(first && check !== "other_eye" ? this.#fixes(eye, first) : []));
    const again = ["poor", "ungradable"].includes(check);
    slot.querySelector(":scope > .acts [data-act=choose]").textContent = first ? "Choose another file" : "Choose a file";
    Object.assign(slot.querySelector(".camera"), { textContent: first ? "Take another" : "Take a photograph", className: `camera ${again || !check ? "primary" : ""}` });
    Object.assign(slot.querySelector("[data-act=absent]"), { hidden: !mayBeAbsent, textContent: absent ? "The eye is not absent" : "The eye is lost or prosthetic" });
    slot.querySelector(".others").replaceChildren(
      ...rest.map((shot) => {
        const [itsTone, itsWord] = CHECKS[shot.check];
        const image = this.#show(Object.assign(new Image(), { alt: "Another photograph of this eye" }), shot);
        return element("div", "", image, element("span", `badge ${itsTone}`, itsWord), element("span", "acts", ...this.#fixes(eye, shot)));
      }),
    );
    return check;
  }

  draw() {
    const checks = [...this.root.children].map((slot) => this.#drawSlot(slot));
    const sending = this.outbox.waiting(this.id).length > 0;
    const lacking = ["right", "left"].filter((_, at) => !["good", "absent"].includes(checks[at]));
    const busy = checks.some((one) => ["sending", "pending"].includes(one));
    this.warning = lacking.length && checks.some(Boolean) && `${lacking.length > 1 ? "Neither eye has a" : `The ${lacking[0]} eye has no`} good photograph yet.`;
    let [tone, text] = ["good", checks.includes("absent") ? "The one eye is good" : "Both eyes are good"];
    if (!navigator.onLine) [tone, text] = ["warn", "There is no connection. Photographs are kept here until it is back."];
    else if (this.#held && sending) [tone, text] = ["warn", "Waiting for the photographs to be sent…"];
    else if (lacking.length) [tone, text] = ["", busy ? "Checking…" : this.warning || "Photograph each eye."];
    const bar = document.getElementById("verdict");
    bar.className = `verdict-bar ${tone}`;
    if (bar.firstElementChild.textContent !== text) bar.firstElementChild.textContent = text;
    document.getElementById("next").className = tone === "good" ? "primary" : "";

    if (this.#held && !sending && navigator.onLine && !(this.#held.id === "next" && busy && !this.slow)) {
      const held = this.#held;
      this.#held = null;
      held.form.requestSubmit(held);
    }
  }

  // Nobody goes on while a photograph is unsent or unchecked, since the patient could then not be called back.
  #beforeLeaving(event) {
    const { target: form, submitter } = event;
    if (!form.closest("main")) return;
    const next = submitter?.id === "next";
    const unchecked = next && !this.slow && this.state.photographs.some((one) => one.check === "pending");
    let stays = this.outbox.waiting(this.id).length > 0 || unchecked || !navigator.onLine;
    if (stays) this.#held = submitter;
    else if (next && this.typing.hasUnsaved(document.getElementById("details"))) {
      stays = !confirm("The patient's details were changed but not saved. Go on without them?");
    }
    if (!stays && next && this.warning) stays = !confirm(`${this.warning} The patient may have to come back. Go on to the next patient?`);
    if (stays) {
      event.preventDefault();
      this.draw();
    } else if (next) this.typing.finishing();
  }
}

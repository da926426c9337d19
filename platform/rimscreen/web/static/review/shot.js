// One photograph: its panes, what is drawn on them, and the correcting of its outlines.
import { directionOf, distance, gapTo, middle, overshoot, pulled, shrunk, towards } from "./geometry.js";
import { Pane, litPart } from "./pane.js";

const GRIP = 7; // screen pixels within which an outline is picked up
const KEY_STEP = 0.025; // of the disc's radius
const TOUCHING = 0.02; // of the disc's radius: a cup this little outside it only touches its edge

function shape(name, kind, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries({ class: kind, ...attributes })) element.setAttribute(key, value);
  return element;
}

export class Shot {
  constructor(element, onCorrected) {
    this.element = element;
    this.id = Number(element.dataset.photograph);
    this.eye = element.dataset.eye;
    this.earlier = element.classList.contains("earlier");
    this.onCorrected = onCorrected;
    this.direction = null; // the one pointed at
    this.held = null; // "cup" or "disc", while the keys move it
    this.panes = [...element.querySelectorAll(".pane")].map((pane) => new Pane(pane, (one) => this.drawOn(one)));
    this.panes.forEach((pane) => this.listen(pane));
    element.addEventListener("pointerover", ({ target }) => {
      if (target.closest(".evidence")) this.point(target.dataset.direction ? Number(target.dataset.direction) : null);
    });
    element.addEventListener("pointerleave", () => this.point(null));
    this.loaded = this.load();
  }

  async load() {
    const { image } = this.panes[0];
    this.unseen = await Promise.all(this.panes.map((pane) => pane.image.decode())).then(() => false, () => !image.naturalWidth);
    this.element.querySelector(".unseen").hidden = !this.unseen;
    this.size = [image.naturalWidth || 1, image.naturalHeight || 1]; // until an analysis gives the full size
    this.field = this.unseen ? [0.5, 0.5, 1, 1] : litPart(image);
    this.read();
  }

  // A picture that failed to come over a bad connection is asked for again.
  reload() {
    for (const { image } of this.panes) image.setAttribute("src", image.getAttribute("src"));
    this.loaded = this.load();
  }

  // The first picture may be reduced, so that it comes at once. This brings the rest of the pixels.
  async sharpen() {
    await this.loaded;
    if (this.unseen || this.panes[0].image.naturalWidth >= this.size[0]) return;
    const full = Object.assign(new Image(), { src: this.element.dataset.full });
    await full.decode().catch(() => {});
    if (full.naturalWidth) for (const { image } of this.panes) image.src = full.src;
  }

  // Takes what is drawn from the server's latest answer.
  read() {
    if (this.size) this.draw(JSON.parse(this.evidence.dataset.drawing));
  }

  draw(drawing) {
    const { size, turned, redrawn, outlines, beside, centre, thin } = drawing;
    Object.assign(this, { drawing, size: size ?? this.size, turned, redrawn, centre, thin });
    this.outlines = outlines && this.turn(outlines);
    this.beside = beside.map((one) => this.turn(one));
    const [width, height] = this.size;
    const frame = (pane, [x, y, across, down = across]) =>
      pane.frame(this.size, turned, turned ? [width - x, height - y, across, down] : [x, y, across, down]);
    frame(this.panes[0], this.field.map((share, index) => share * this.size[index % 2]));
    if (this.panes[1]) frame(this.panes[1], JSON.parse(this.element.dataset.closeUp));
    this.point(this.direction);
  }

  get evidence() {
    return this.element.querySelector(".evidence");
  }

  // The pane that keys move: the one last touched, or else the closest.
  get pane() {
    return [this.touched, ...[...this.panes].reverse()].find((pane) => pane?.visible);
  }

  get radius() {
    return Math.max(...this.outlines.disc.map((point) => distance(point, this.centre)));
  }

  // Between the stored coordinates and those on screen, in either direction.
  turn({ disc, cup }) {
    const [width, height] = this.size;
    const each = (points) => points.map(([x, y]) => (this.turned ? [width - x, height - y] : [x, y]));
    return { disc: each(disc), cup: each(cup) };
  }

  // Takes what is on screen as the drawing, until the server answers, and gives the correction to send.
  settle() {
    const { redrawn, turned, drawing } = this;
    const outlines = this.outlines && this.turn(this.outlines);
    const beside = redrawn && !drawing.redrawn ? [drawing.outlines, ...drawing.beside] : drawing.beside;
    this.drawing = { ...drawing, redrawn, outlines, beside };
    return { photograph_id: this.id, turned, outlines: redrawn ? outlines : null };
  }

  // Whether the last change took the cup outside the disc.
  get spills() {
    const outside = (outlines) => overshoot(outlines.cup, outlines.disc) > TOUCHING * this.radius;
    return this.redrawn && outside(this.outlines) && !outside(this.drawing.outlines);
  }

  takeBack() {
    this.draw(this.drawing);
  }

  undo() {
    const [outlines, ...beside] = this.drawing.beside; // the model's comes first
    this.draw({ ...this.drawing, redrawn: false, outlines, beside });
    this.onCorrected(this);
  }

  turnOver() {
    if (!this.drawing) return "The photograph is not shown yet.";
    const centre = this.centre && this.centre.map((value, axis) => this.size[axis] - value);
    this.draw({ ...this.drawing, turned: !this.turned, centre, thin: [] });
    this.onCorrected(this);
  }

  point(direction) {
    this.direction = this.outlines ? direction ?? (this.held ? this.direction : null) : null;
    for (const way of this.evidence.querySelectorAll(".way")) {
      way.classList.toggle("lit", way.dataset.direction === String(this.direction));
    }
    const reading = this.evidence.querySelector("rect.lit")?.dataset.reading ?? "";
    this.element.querySelector(".pointed").textContent = reading;
    this.panes.forEach((pane) => pane.draw());
  }

  step(steps) {
    this.point(this.direction === null ? 90 : (this.direction + 15 * steps + 360) % 360);
  }

  hold(part) {
    this.held = this.outlines ? part : null;
    if (this.held === "cup" && !this.outlines.cup.length) this.outlines.cup = shrunk(this.outlines.disc, 0.2);
    this.point(this.held ? this.direction ?? 90 : null);
  }

  nudge(steps, allRound) {
    this.hold(this.held); // an answer from the server may have taken away a cup that was only offered
    const points = this.outlines[this.held];
    const grip = towards(middle(points), this.direction, 1, this.eye);
    this.redraw(this.held, pulled(points, grip, steps * KEY_STEP * this.radius, allRound));
    this.onCorrected(this);
  }

  redraw(part, points) {
    this.outlines[part] = points;
    this.redrawn = true;
    this.panes.forEach((pane) => pane.draw());
  }

  partAt(pane, point) {
    // On a small disc the outlines lie too close together to pick one, and a drag is meant to pan.
    if (!this.outlines || !pane.overlay.checkVisibility() || this.radius * pane.view.scale < 5 * GRIP) return null;
    const [nearest] = ["cup", "disc"].sort((a, b) => gapTo(this.outlines[a], point) - gapTo(this.outlines[b], point));
    return gapTo(this.outlines[nearest], point) * pane.view.scale < GRIP ? nearest : null;
  }

  listen(pane) {
    const { element } = pane;
    element.addEventListener("pointerdown", (event) => {
      if (event.button || !pane.visible) return;
      this.touched = pane;
      const [from, part] = [pane.pointAt(event), this.partAt(pane, pane.pointAt(event))];
      this.drag = { from, part, points: this.outlines?.[part] };
      element.setPointerCapture(event.pointerId);
    });
    element.addEventListener("pointermove", (event) => {
      if (!pane.visible) return;
      const at = pane.pointAt(event);
      if (!this.drag) {
        element.classList.toggle("gripping", Boolean(this.partAt(pane, at)));
        const onDisc = this.outlines && distance(at, this.centre) < 1.3 * this.radius;
        if (!this.held) this.point(onDisc ? directionOf(at, this.centre, this.eye) : null);
      } else if (this.drag.part) {
        const { from, part, points } = this.drag;
        const amount = distance(at, middle(points)) - distance(from, middle(points));
        this.drag.moved ||= Math.abs(amount) * pane.view.scale > 2;
        if (this.drag.moved) this.redraw(part, pulled(points, from, amount, event.shiftKey));
      } else {
        pane.pan(...[0, 1].map((axis) => (this.drag.from[axis] - at[axis]) * pane.view.scale));
      }
    });
    element.addEventListener("lostpointercapture", () => {
      const moved = this.drag?.moved;
      this.drag = null;
      if (moved) this.onCorrected(this);
    });
  }

  drawOn(pane) {
    if (!this.outlines) return pane.overlay.replaceChildren();
    const radius = this.radius;
    const at = (direction, radii) => towards(this.centre, direction, radii * radius, this.eye);
    const line = (name, kind, points) => shape(name, kind, { points: points.join(" ") });
    const arc = (direction) => [-7.5, 0, 7.5].map((part) => at(direction + part, 1.2));
    const close = radius * pane.view.scale > 40;
    const shapes = [
      ...this.beside.flatMap(({ disc, cup }) => [line("polygon", "beside", disc), line("polygon", "beside", cup)]),
      ...["disc", "cup"].map((part) => line("polygon", this.held === part ? `${part} held` : part, this.outlines[part])),
    ];
    if (close) {
      for (const layer of ["thin-edge", "thin"]) shapes.push(...this.thin.map((way) => line("polyline", layer, arc(way))));
      for (const [index, letter] of [..."TSNI"].entries()) {
        const [x, y] = at(90 * index, 1.5);
        shapes.push(Object.assign(shape("text", "", { x, y, "font-size": 13 / pane.view.scale }), { textContent: letter }));
      }
    }
    if (this.direction !== null) shapes.push(line("polygon", "lit", [this.centre, ...arc(this.direction)]));
    pane.overlay.classList.toggle("small", !close);
    pane.overlay.replaceChildren(...shapes);
  }
}

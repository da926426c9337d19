// A window on a photograph, which zooms and pans. Points are in the photograph's pixels, the right way up.
const MOST_ZOOM = 8; // screen pixels to one of the photograph's
const BLACK = 8; // of 255
const CELLS = 64;

// The centre, width and height of what is not black surround, as shares of the picture.
export function litPart(image) {
  const context = new OffscreenCanvas(CELLS, CELLS).getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0, CELLS, CELLS);
  const { data } = context.getImageData(0, 0, CELLS, CELLS);
  const lit = [...Array(CELLS * CELLS).keys()].filter((cell) => Math.max(...data.subarray(4 * cell, 4 * cell + 3)) > BLACK);
  if (!lit.length) return [0.5, 0.5, 1, 1];
  const [[left, right], [top, bottom]] = [lit.map((cell) => cell % CELLS), lit.map((cell) => Math.floor(cell / CELLS))].map(
    (cells) => [Math.max(Math.min(...cells) - 1, 0) / CELLS, Math.min(Math.max(...cells) + 2, CELLS) / CELLS],
  );
  return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top];
}

export class Pane {
  // `home` is what it shows until it is moved: a centre, a width and a height.
  constructor(element, onDraw) {
    this.element = element;
    this.image = element.querySelector("img");
    this.overlay = element.querySelector("svg");
    this.onDraw = onDraw;
    this.moved = null;
    new ResizeObserver(() => this.draw()).observe(element);
    element.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), this.pointAt(event));
    });
    element.addEventListener("dblclick", () => this.reset());
  }

  frame(size, turned, home) {
    if (turned !== this.turned) this.moved = null;
    Object.assign(this, { size, turned, home });
    Object.assign(this.image.style, { width: `${size[0]}px`, height: `${size[1]}px` });
    this.draw();
  }

  get visible() {
    return Boolean(this.size && this.element.clientWidth);
  }

  get fit() {
    const [x, y, width, height] = this.home;
    return { x, y, scale: Math.min(this.element.clientWidth / width, this.element.clientHeight / height) };
  }

  get view() {
    return this.moved ?? this.fit;
  }

  pointAt({ clientX, clientY }) {
    const { left, top, width, height } = this.element.getBoundingClientRect();
    const { x, y, scale } = this.view;
    return [x + (clientX - left - width / 2) / scale, y + (clientY - top - height / 2) / scale];
  }

  zoom(factor, [aboutX, aboutY] = [this.view.x, this.view.y]) {
    const { x, y, scale } = this.view;
    const least = Math.min(this.element.clientWidth / this.size[0], this.element.clientHeight / this.size[1]);
    const wanted = Math.max(least, Math.min(scale * factor, Math.max(MOST_ZOOM, 2 * this.fit.scale)));
    const kept = scale / wanted;
    this.moveTo(aboutX + (x - aboutX) * kept, aboutY + (y - aboutY) * kept, wanted);
  }

  pan(across, down) {
    const { x, y, scale } = this.view;
    this.moveTo(x + across / scale, y + down / scale, scale);
  }

  moveTo(x, y, scale) {
    const within = (value, most) => Math.max(0, Math.min(value, most));
    this.moved = { x: within(x, this.size[0]), y: within(y, this.size[1]), scale };
    this.draw();
  }

  reset() {
    this.moved = null;
    this.draw();
  }

  draw() {
    if (!this.visible) return;
    const { x, y, scale } = this.view;
    const [width, height] = [this.element.clientWidth / scale, this.element.clientHeight / scale];
    const [left, top] = [x - width / 2, y - height / 2];
    const turn = this.turned ? `translate(${this.size[0]}px, ${this.size[1]}px) rotate(180deg)` : "";
    this.image.style.transform = `scale(${scale}) translate(${-left}px, ${-top}px) ${turn}`;
    this.overlay.setAttribute("viewBox", `${left} ${top} ${width} ${height}`);
    this.onDraw(this);
  }
}

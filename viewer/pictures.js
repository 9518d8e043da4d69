// An input picture, and what is drawn over it: the model's answer, a map, a field and paint.
import { attend } from "./attention.js";
import { isPainting, paintStroke } from "./brush.js";
import { html, setChildren } from "./dom.js";
import { HEAT, makeImage, packColour, showImage, showPicture, tileImage } from "./paint.js";
import { live } from "./protocol.js";
import { chanceText, explain, isClear, targetOf } from "./targets.js";
import { update } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Region} Region
 * @typedef {import("./protocol.js").Prediction} Prediction
 */

/** Behind curves, which must stay readable. */
const GLOW = HEAT.map((_, level) => (packColour(255, 176, 32) & 0xffffff) | ((0.85 * level) << 24));
/** More names than this would hide the picture. */
const MOST_NAMED = 8;
/** How near to a box a click may be, as a share of the picture. A place has no size. */
const REACH = 0.02;

/** @param {Run} run */
export function aspectOf({ picture }) {
  return "rgb" in picture ? Math.max(0.5, Math.min(6, picture.width / picture.height)) : 2;
}

/**
 * Moves each caption down until it is clear of those before it, so that none is misread.
 * @param {HTMLElement[]} captions
 */
function keepApart(captions) {
  const places = captions.map((caption) => caption.getBoundingClientRect());
  places.forEach((place, i) => {
    const covers = (/** @type {DOMRect} */ other) =>
      Math.abs(other.top - place.top) < place.height - 1 &&
      other.left < place.right &&
      place.left < other.right;
    const top = place.top;
    for (let other; (other = places.slice(0, i).find(covers)); ) place.y = other.bottom;
    if (place.top !== top) captions[i].style.translate = `0 ${place.top - top}px`;
  });
}

export class Frame {
  /** @param {Run} run @param {boolean} isFirst Only the first of two pictures can be painted. */
  constructor(run, isFirst, picture = html("canvas", { class: "input", role: "img" })) {
    this.run = run;
    this.picture = picture;
    picture.setAttribute("aria-label", run.name);
    this.mask = html("canvas", { class: "mask pixels", hidden: true });
    this.overlay = html("canvas", { class: "overlay", hidden: true });
    this.boxes = html("div", { class: "boxes" });
    this.verdict = html("button", { class: "verdict clipped", hidden: true, disabled: !live });
    this.outline = html("div", { class: "outline", hidden: true });
    /**
     * The outline that stays when the pointer leaves.
     * @type {Region | undefined}
     */
    this.pinned = undefined;
    /** @type {import("./protocol.js").Picture | undefined} */
    this.shown = undefined;
    const invitation = run.preprocess === "none" ? "Drop a .npy array" : "Drop or paste a picture";
    const canPaint = live && isFirst && Boolean(run.original);
    this.area = html(
      "div",
      { class: canPaint ? "frame paintable" : "frame", style: `aspect-ratio: ${aspectOf(run)}` },
      this.picture,
      this.mask,
      this.overlay,
      this.boxes,
      this.verdict,
      this.outline,
      !run.name && html("p", { class: "invitation" }, invitation),
    );
    this.area.addEventListener("pointerdown", (event) => {
      if (canPaint && isPainting() && !event.button) this.area.append(paintStroke(this, event));
    });
  }

  /**
   * The input's pixel under the pointer.
   * @param {MouseEvent} event
   */
  pointOf({ clientX, clientY }) {
    const box = this.area.getBoundingClientRect();
    const [height, width] = [1, 1, ...this.run.extents].slice(-2);
    return {
      x: ((clientX - box.left) / box.width) * width,
      y: ((clientY - box.top) / box.height) * height,
    };
  }

  /**
   * From x0, y0, x1 and y1 in the input to whole pixels of the user's picture.
   * @param {number[]} box
   */
  toOriginal(box) {
    const { size, covers } = /** @type {NonNullable<Run["original"]>} */ (this.run.original);
    return box.map((edge, i) => {
      const axis = 1 - (i % 2);
      const share = (edge - covers.first[axis]) / covers.size[axis];
      return Math.round(Math.max(0, Math.min(1, share)) * size[axis]);
    });
  }

  /**
   * The way back.
   * @param {number[]} box @returns {Region}
   */
  toInput(box) {
    const [x0, y0, x1, y1] = box;
    const { size, covers } = /** @type {NonNullable<Run["original"]>} */ (this.run.original);
    const zoom = (/** @type {number} */ length, /** @type {number} */ axis) =>
      (length * covers.size[axis]) / size[axis];
    return {
      first: [y0, x0].map((edge, axis) => covers.first[axis] + zoom(edge, axis)),
      size: [y1 - y0, x1 - x0].map(zoom),
    };
  }

  /** @param {import("./protocol.js").Picture} picture */
  showPicture(picture) {
    if (picture === this.shown) return;
    showPicture(this.picture, picture, 288, 144);
    this.shown = picture;
    // The picture now holds the strokes that are finished.
    for (const stroke of this.area.querySelectorAll(".stroke.finished")) stroke.remove();
  }

  /**
   * @param {import("./protocol.js").Tiles | undefined} tiles @param {number} tile
   * @param {Region} [covers] The part of the input that the tile's cells cover; by default, all.
   * @param {import("./paint.js").Range} [scale]
   */
  showOverlay(tiles, tile, covers = { first: [], size: this.run.extents }, scale = undefined) {
    this.overlay.hidden = !tiles || tile < 0;
    this.place(this.overlay, covers);
    const colours = "curves" in this.run.picture ? GLOW : HEAT;
    if (tiles && tile >= 0) showImage(this.overlay, tileImage(tiles, tile, colours, scale));
  }

  /** @param {{box?: number[], colour?: number[], text?: string}[]} boxes Best first. */
  showBoxes(boxes) {
    const drawn = (this.run.original ? boxes : []).map(({ box, colour, text }) => {
      if (!box) return undefined;
      const isPlace = box[0] === box[2] && box[1] === box[3];
      const element = html(
        "div",
        { class: isPlace ? "box place" : "box" },
        text && html("span", {}, text),
      );
      this.place(element, this.toInput(box));
      if (colour) element.style.setProperty("--colour", `rgb(${colour})`);
      return element;
    });
    setChildren(this.boxes, ...drawn.reverse());
    requestAnimationFrame(() => keepApart([...this.boxes.querySelectorAll("span")].reverse()));
  }

  showField(field = this.pinned) {
    this.outline.hidden = !field?.size.length || field.size.some((size) => size <= 0);
    if (field) this.place(this.outline, field);
  }

  /** @param {HTMLElement} element @param {Region} field */
  place(element, field) {
    const [height, width] = [1, 1, ...this.run.extents].slice(-2);
    const [top, left] = [0, 0, ...field.first].slice(-2);
    const [down, across] = [1, 1, ...field.size].slice(-2);
    element.style.cssText =
      `top: ${(100 * top) / height}%; left: ${(100 * left) / width}%; ` +
      `height: ${(100 * down) / height}%; width: ${(100 * across) / width}%`;
  }
}

/** The note that says why may be scrolled out of sight. */
function guessWarning() {
  const click = () => document.querySelector(".settings")?.scrollIntoView({ block: "nearest" });
  return html("button", { class: "chip clipped warning", click }, "preprocessing guessed");
}

/** The picture in the sidebar, which carries the answer and can be pointed at. */
class AnswerFrame extends Frame {
  /** @param {Run} run @param {boolean} isFirst @param {HTMLCanvasElement} [picture] */
  constructor(run, isFirst, picture) {
    super(run, isFirst, picture);
    this.showsAnswer = false;
    this.element = html(
      "figure",
      { class: "stack" },
      this.area,
      html(
        "figcaption",
        { class: "line" },
        html("span", { class: "clipped grows" }, run.name || "blank input"),
        run.guessed && isFirst && run.name && guessWarning(),
        html("span", { class: "muted extents" }, run.extents.join("×") || String(run.channels)),
        !isFirst &&
          html(
            "button",
            { "aria-label": "Stop comparing", click: () => update({ beside: -1 }) },
            "✕",
          ),
      ),
    );
    this.area.addEventListener("pointermove", (event) => {
      const under = this.predictionAt(event);
      this.area.classList.toggle("clickable", live && Boolean(under));
      this.area.title = under ? `${under.name}, ${chanceText(under)}` : "";
      attend(isPainting() ? undefined : { frame: this, ...this.pointOf(event) });
    });
    this.area.addEventListener("pointerleave", () => attend(undefined));
    this.area.addEventListener("click", (event) => {
      const under = this.predictionAt(event);
      if (live && under) explain(targetOf(under));
    });
  }

  /**
   * The smallest box under the pointer, or the mask's class there.
   * @param {MouseEvent} event @returns {Prediction | undefined}
   */
  predictionAt(event) {
    const { predictions, mask, extents, original } = this.run;
    if (!this.showsAnswer || isPainting()) return undefined;
    if (event.target === this.verdict) return predictions[0];
    const { x, y } = this.pointOf(event);
    const [height, width] = [1, ...extents].slice(-2);
    if (mask) {
      const row = Math.floor((y / height) * mask.height);
      return predictions[mask.places[row * mask.width + Math.floor((x / width) * mask.width)] - 1];
    }
    const holds = (/** @type {Region} */ { first, size }) =>
      [y, x].every(
        (at, axis) => Math.abs(at - first[axis] - size[axis] / 2) <= size[axis] / 2 + REACH * width,
      );
    const area = (/** @type {Prediction} */ { box = [] }) => (box[2] - box[0]) * (box[3] - box[1]);
    return predictions
      .filter(({ box }) => original && box && holds(this.toInput(box)))
      .sort((a, b) => area(a) - area(b))[0];
  }

  /** @param {boolean} shows */
  showAnswer(shows) {
    this.showsAnswer = shows && Boolean(this.run.name);
    const { mask, task } = this.run;
    const predictions = this.showsAnswer ? this.run.predictions : [];
    const text = (/** @type {Prediction} */ each) =>
      `${each.name.split(",")[0]} ${chanceText(each)}`;
    this.showBoxes(
      predictions.map((each, i) => ({ ...each, text: i < MOST_NAMED ? text(each) : "" })),
    );
    this.verdict.hidden = task !== "classes" || !predictions.length;
    if (!this.verdict.hidden) this.verdict.textContent = text(predictions[0]);
    this.mask.hidden = !mask || !predictions.length;
    if (!mask || this.mask.hidden) return;
    const tint = (/** @type {Prediction} */ { colour: [r, g, b] = [] }) => packColour(r, g, b);
    const colours = [0, ...predictions.map((each) => (isClear(each) ? 0 : tint(each)))];
    const fill = (/** @type {Uint32Array} */ pixels) => {
      for (let i = 0; i < pixels.length; ++i) pixels[i] = colours[mask.places[i]];
    };
    showImage(this.mask, makeImage(mask.width, mask.height, fill));
  }
}

export const pictures = html("div", { class: "pictures" });
/** @type {AnswerFrame[]} */
let frames = [];

/**
 * Returns a frame for each run.
 * @param {Run[]} runs
 */
export function showFrames(runs) {
  if (runs.length !== frames.length || runs.some((run, i) => run.id !== frames[i].run.id)) {
    attend(undefined);
    frames = runs.map((run, i) => new AnswerFrame(run, i === 0, frames[i]?.picture));
    setChildren(pictures, ...frames.map(({ element }) => element));
    for (const frame of frames) frame.showPicture(frame.run.picture);
  }
  frames.forEach((frame, i) => (frame.run = runs[i]));
  return frames;
}

/**
 * Outlines a field on one run's picture; with no arguments, on none.
 * @param {number} [part] @param {Region} [field]
 */
export function outlineField(part, field) {
  frames.forEach((frame, i) => frame.showField(i === part ? field : undefined));
}

// The input pictures, and what is drawn over them.
import { html, setChildren } from "./dom.js";
import { colourMap, packColour, showImage, showPicture, tileImage } from "./paint.js";
import { update } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Region} Region
 */

/** Where a map is low, the picture shows through. */
const HEAT = colourMap("inferno").map(
  (colour, level) => (colour & 0xffffff) | (Math.round(150 + 0.2 * level) << 24),
);

/** Behind curves, which must stay readable. */
const GLOW = HEAT.map((_, level) => (packColour(255, 176, 32) & 0xffffff) | ((0.85 * level) << 24));

class Frame {
  /** @param {Run} run @param {boolean} closable @param {HTMLCanvasElement} picture */
  constructor(run, closable, picture = html("canvas", { class: "input", role: "img" })) {
    this.run = run;
    this.picture = picture;
    picture.setAttribute("aria-label", run.name);
    this.overlay = html("canvas", { class: "overlay", hidden: true });
    this.outline = html("div", { class: "outline", hidden: true });
    /**
     * The outline that stays when the pointer leaves.
     * @type {Region | undefined}
     */
    this.pinned = undefined;
    /** @type {import("./protocol.js").Picture | undefined} */
    this.shown = undefined;
    const aspect =
      "rgb" in run.picture ? Math.max(0.5, Math.min(6, run.picture.width / run.picture.height)) : 2;
    const invitation = run.preprocess === "none" ? "Drop a .npy array" : "Drop or paste a picture";
    this.element = html(
      "figure",
      { class: "stack" },
      html(
        "div",
        { class: "frame", style: `aspect-ratio: ${aspect}` },
        this.picture,
        this.overlay,
        this.outline,
        !run.name && html("p", { class: "invitation" }, invitation),
      ),
      html(
        "figcaption",
        { class: "line" },
        html("span", { class: "clipped grows" }, run.name || "blank input"),
        html("span", { class: "muted extents" }, run.extents.join("×") || String(run.channels)),
        closable &&
          html(
            "button",
            { "aria-label": "Stop comparing", click: () => update({ beside: -1 }) },
            "✕",
          ),
      ),
    );
  }

  /** @param {import("./protocol.js").Picture} picture */
  showPicture(picture) {
    if (picture !== this.shown) showPicture(this.picture, picture, 288, 144);
    this.shown = picture;
  }

  /**
   * @param {import("./protocol.js").Tiles | undefined} tiles @param {number} tile
   * @param {Region | undefined} covers The part of the input that the tile's cells cover.
   */
  showOverlay(tiles, tile, covers) {
    this.overlay.hidden = !tiles || tile < 0;
    if (covers) this.place(this.overlay, covers);
    const colours = "curves" in this.run.picture ? GLOW : HEAT;
    if (tiles && tile >= 0) showImage(this.overlay, tileImage(tiles, tile, colours));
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

export const pictures = html("div", { class: "pictures" });
/** @type {Frame[]} */
let frames = [];

/**
 * Returns a frame for each run.
 * @param {Run[]} runs
 */
export function showFrames(runs) {
  if (runs.length !== frames.length || runs.some((run, i) => run.id !== frames[i].run.id)) {
    frames = runs.map((run, i) => new Frame(run, i > 0, frames[i]?.picture));
    setChildren(pictures, ...frames.map(({ element }) => element));
    for (const frame of frames) frame.showPicture(frame.run.picture);
  }
  return frames;
}

/**
 * Outlines a field on one run's picture; with no arguments, on none.
 * @param {number} [part] @param {Region} [field]
 */
export function outlineField(part, field) {
  frames.forEach((frame, i) => frame.showField(i === part ? field : undefined));
}

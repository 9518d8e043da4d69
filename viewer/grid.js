// Thousands of labelled pictures that scroll smoothly: a canvas for each row, painted when near.
import { html, themeValue } from "./dom.js";
import { drawSprites } from "./paint.js";

/**
 * @typedef {{images: ImageData[], label: string, note?: string, warning?: string,
 *   isOff?: boolean}} Cell
 * @typedef {{cell: number, part: number, x: number, y: number}} Spot `x` and `y` run from 0 to 1.
 * @typedef {{count: number, parts: number, aspect: number, size: number,
 *   cell: (index: number) => Cell}} Contents
 */

const GAP = 8;
const PART_GAP = 2;
const LABEL = 20;

/** @param {CanvasRenderingContext2D} context @param {string} text @param {number} room */
function shortened(context, text, room) {
  let kept = text;
  while (kept.length > 1 && context.measureText(kept).width > room) kept = `${kept.slice(0, -2)}…`;
  return kept;
}

export class Grid {
  /**
   * @param {Contents} contents
   * @param {number} room
   * @param {import("./lazy.js").LazyCanvases} canvases
   */
  constructor(contents, room, canvases) {
    const { count, parts, size } = contents;
    const aspect = Math.max(0.25, Math.min(16, contents.aspect));
    this.contents = contents;
    this.columns = Math.max(1, Math.round((room + GAP) / (parts * size * Math.sqrt(aspect) + GAP)));
    this.pitch = Math.floor((room + GAP) / this.columns);
    this.width = Math.floor((this.pitch - GAP - (parts - 1) * PART_GAP) / parts);
    this.height = Math.max(8, Math.round(this.width / aspect));
    this.frame = html("div", { class: "chosen", hidden: true });
    this.cursor = html("div", { class: "cursor", hidden: true });
    this.element = html("div", {
      class: "grid",
      "data-columns": this.columns,
      "data-cells": count,
    });
    const style = {
      font: `11px ${themeValue("sans")}`,
      ink: themeValue("ink"),
      muted: themeValue("muted"),
      warning: themeValue("warning"),
      well: themeValue("warning-soft"),
    };
    for (let first = 0; first < count; first += this.columns) {
      this.element.append(
        canvases.add(room, this.height + LABEL, (context) => this.paintRow(context, first, style)),
      );
    }
    this.element.append(this.frame, this.cursor);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} first
   * @param {Record<string, string>} style
   */
  paintRow(context, first, style) {
    const { width, height, pitch } = this;
    const length = Math.min(this.columns, this.contents.count - first);
    const cells = Array.from({ length }, (_, i) => this.contents.cell(first + i));
    drawSprites(
      context,
      cells.flatMap(({ images }, i) =>
        images.map((image, part) => ({
          image,
          x: i * pitch + part * (width + PART_GAP),
          y: 0,
          width,
          height,
        })),
      ),
    );
    context.font = style.font;
    cells.forEach(({ label, note, warning, isOff }, i) => {
      const room = pitch - GAP;
      const free = room - context.measureText(label.split(" ")[0]).width - 4;
      const wanted = warning ?? note ?? "";
      const noteWidth = wanted ? context.measureText(wanted).width : 0;
      const fits = noteWidth <= free;
      context.textAlign = "left";
      context.fillStyle = warning || isOff ? style.warning : style.ink;
      const name = label.includes(" ")
        ? shortened(context, label, room - (fits ? noteWidth + 4 : 0))
        : label;
      context.fillText(name, i * pitch, height + 13);
      context.textAlign = "right";
      context.fillStyle = warning ? style.warning : style.muted;
      if (fits) context.fillText(wanted, i * pitch + room, height + 13);
      if (!isOff) return;
      context.fillStyle = style.well;
      context.fillRect(i * pitch, 0, room, height);
      context.textAlign = "center";
      context.fillStyle = style.warning;
      context.fillText("off", i * pitch + room / 2, height / 2 + 4);
    });
  }

  /** @param {MouseEvent} event @returns {Spot | undefined} */
  spotAt({ clientX, clientY }) {
    const box = this.element.getBoundingClientRect();
    const [left, top] = [clientX - box.left, clientY - box.top];
    const column = Math.floor(left / this.pitch);
    const cell = Math.floor(top / (this.height + LABEL)) * this.columns + column;
    const part = Math.floor((left % this.pitch) / (this.width + PART_GAP));
    const x = ((left % this.pitch) % (this.width + PART_GAP)) / this.width;
    const y = (top % (this.height + LABEL)) / this.height;
    const inside = Math.min(left, top) >= 0 && column < this.columns && cell < this.contents.count;
    return inside && part < this.contents.parts && x < 1 && y < 1
      ? { cell, part, x, y }
      : undefined;
  }

  /**
   * Frames a cell, or none for -1, and marks a point in it.
   * @param {number} cell @param {{x: number, y: number}} [point]
   */
  choose(cell, point) {
    const left = (cell % this.columns) * this.pitch;
    const top = Math.floor(cell / this.columns) * (this.height + LABEL);
    this.frame.hidden = cell < 0;
    this.frame.style.cssText = `left: ${left}px; top: ${top}px; width: ${this.pitch - GAP}px; height: ${this.height}px`;
    this.cursor.hidden = cell < 0 || !point;
    if (point)
      this.cursor.style.cssText = `left: ${left + point.x * this.width}px; top: ${top + point.y * this.height}px`;
  }
}

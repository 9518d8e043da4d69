// Painting over a picture. A stroke is a set of coarse cells, which become the boxes of a mask.
import { addStroke } from "./changes.js";
import { button, html } from "./dom.js";
import { contextOf } from "./paint.js";

/** @typedef {import("./pictures.js").Frame} Frame */

const CELLS = 48;
/** In cells. */
const RADIUS = 3;

export const brushButton = button("Paint", () => setPainting(!isPainting()), {
  "aria-pressed": "false",
  title: "Drag over the picture to hide a part of it from the model. Hold Shift for a rectangle",
});

export function isPainting() {
  return document.body.classList.contains("painting");
}

/** @param {boolean} paints */
export function setPainting(paints) {
  document.body.classList.toggle("painting", paints && brushButton.isConnected);
  brushButton.setAttribute("aria-pressed", String(isPainting()));
}

/**
 * Boxes of cells, [x0, y0, x1, y1], that cover just the painted ones.
 * @param {boolean[][]} painted
 */
function boxesOf(painted) {
  /** @type {number[][]} */
  const boxes = [];
  painted.forEach((row, y) => {
    for (let start = row.indexOf(true), end = 0; start >= 0; start = row.indexOf(true, end)) {
      end = [...row, false].indexOf(false, start);
      const above = boxes.find((box) => box[0] === start && box[2] === end && box[3] === y);
      if (above) ++above[3];
      else boxes.push([start, y, end, y + 1]);
    }
  });
  return boxes;
}

/**
 * Follows the pointer until it is released. Returns the canvas that shows the stroke meanwhile.
 * @param {Frame} frame @param {PointerEvent} first
 */
export function paintStroke(frame, first) {
  const [height, width] = frame.run.extents;
  const [rows, columns] = [height, width].map((extent) =>
    Math.max(1, Math.round((extent * CELLS) / Math.max(height, width))),
  );
  const canvas = html("canvas", { class: "stroke pixels", width: columns, height: rows });
  const painted = Array.from({ length: rows }, () => Array(columns).fill(false));
  const cellAt = (/** @type {PointerEvent} */ event) => {
    const { x, y } = frame.pointOf(event);
    return [(x / width) * columns - 0.5, (y / height) * rows - 0.5];
  };
  let [fromX, fromY] = cellAt(first);

  const follow = (/** @type {PointerEvent} */ event) => {
    const [toX, toY] = cellAt(event);
    const [dx, dy] = [toX - fromX, toY - fromY];
    const context = contextOf(canvas);
    context.clearRect(0, 0, columns, rows);
    context.fillStyle = "#888";
    painted.forEach((row, y) =>
      row.forEach((_, x) => {
        const along = ((x - fromX) * dx + (y - fromY) * dy) / (dx * dx + dy * dy || 1);
        const nearest = Math.max(0, Math.min(1, along));
        row[x] = first.shiftKey
          ? (x - fromX) * (x - toX) <= 0 && (y - fromY) * (y - toY) <= 0
          : row[x] || Math.hypot(x - fromX - nearest * dx, y - fromY - nearest * dy) <= RADIUS;
        if (row[x]) context.fillRect(x, y, 1, 1);
      }),
    );
    if (!first.shiftKey) [fromX, fromY] = [toX, toY];
  };
  const finish = () => {
    frame.area.removeEventListener("pointermove", follow);
    canvas.classList.add("finished");
    const boxes = boxesOf(painted)
      .map((box) =>
        frame.toOriginal(box.map((edge, i) => (i % 2 ? height / rows : width / columns) * edge)),
      )
      .filter(([x0, y0, x1, y1]) => x1 > x0 && y1 > y0);
    if (boxes.length) addStroke(boxes);
    else canvas.remove();
  };
  frame.area.setPointerCapture(first.pointerId);
  frame.area.addEventListener("pointermove", follow);
  frame.area.addEventListener("lostpointercapture", finish, { once: true });
  follow(first);
  return canvas;
}

// What the place under the pointer attends to, by head.
import { cardRoom, hideCard, showCard } from "./card.js";
import { decimal, html } from "./dom.js";
import { contextOf, HEAT, showImage, tileImage, tileRange } from "./paint.js";
import { ask, live, oneAtATime } from "./protocol.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Region} Region
 * @typedef {import("./pictures.js").Frame} Frame
 * @typedef {{frame: Frame, x: number, y: number}} Place In the input's pixels.
 */

const TALLEST_CARD = 400;
const GAP = 8;

const inTurn = oneAtATime();
let attending = -1;
/** @type {Place | undefined} */
let pointer;
let asked = "";

/**
 * The attention that pointing shows: the last up to the layer in view, or -1. Elsewhere it is the
 * model's last, unless its picture has boxes or a mask to point at.
 * @param {Run} run @param {number} index
 */
export function attentionFor({ layers, task }, index) {
  if (!live || (index < 0 && (task === "boxes" || task === "mask"))) return -1;
  const all = layers.flatMap(({ queries }, i) => (queries ? [i] : []));
  const before = all.filter((i) => index < 0 || i <= index).pop();
  // A transformer's first layers come before any attention.
  return before ?? (task === "boxes" || task === "mask" ? -1 : (all[0] ?? -1));
}

/** @param {number} layer As attentionFor gives it. */
export function setAttention(layer) {
  attending = layer;
  if (pointer) attend(pointer);
}

/**
 * @param {Frame} frame @param {import("./protocol.js").Tiles} tiles @param {Region} covers
 * @param {Region} query @param {number} width
 */
function headPicture(frame, tiles, covers, query, width) {
  const [rows, columns] = frame.run.extents;
  const zoom = (width * devicePixelRatio) / columns;
  const canvas = html(
    "canvas",
    { width: columns * zoom, height: rows * zoom, style: `width: ${width}px` },
  );
  const context = contextOf(canvas);
  /** @type {(region: Region) => [number, number, number, number]} */
  const area = ({ first, size }) =>
    [first[1] * zoom, first[0] * zoom, size[1] * zoom, size[0] * zoom];
  context.drawImage(frame.picture, 0, 0, canvas.width, canvas.height);
  context.imageSmoothingEnabled = false;
  const heat = tileImage(tiles, 0, HEAT, [0, tileRange(tiles, 0)[1]]);
  context.drawImage(showImage(html("canvas"), heat), ...area(covers));
  context.strokeStyle = "#5aebff";
  context.lineWidth = 1.5 * devicePixelRatio;
  context.strokeRect(...area(query));
  return canvas;
}

/**
 * @param {Frame} frame @param {import("./protocol.js").Attention} attention
 * @param {Region} query @param {string} title
 */
function showHeads(frame, { maps, covers }, query, title) {
  const aspect = frame.run.extents[1] / frame.run.extents[0];
  const widthFor = (/** @type {number} */ across) => {
    const height = TALLEST_CARD / Math.ceil(maps.length / across) - 26;
    return Math.floor(Math.min(240, (cardRoom() + GAP) / across - GAP, height * aspect));
  };
  const across = maps.reduce((best, _, i) => (widthFor(i + 1) >= widthFor(best) ? i + 1 : best), 1);
  const figures = maps.map((tiles, i) =>
    html(
      "figure",
      {},
      headPicture(frame, tiles, covers, query, widthFor(across)),
      html(
        "figcaption",
        { class: "line" },
        html("span", { class: "grows" }, i ? `head ${i - 1}` : "mean"),
        html("span", { class: "muted" }, `${decimal(100 * tileRange(tiles, 0)[1], 2)}%`),
      ),
    ),
  );
  showCard(
    true,
    html("h2", { class: "clipped" }, title),
    html(
      "p",
      { class: "muted" },
      "Each head has its own scale, from 0 to the share of its attention given below it.",
    ),
    html("div", { class: "heads", style: `--columns: ${across}` }, ...figures),
  );
}

/** @param {Place | undefined} place Without one, the pointer has left. */
export function attend(place) {
  const layer = place?.frame.run.layers[attending];
  if (!place || !layer?.queries) {
    if (asked) {
      hideCard();
      pointer?.frame.showField();
    }
    [pointer, asked] = [place, ""];
    return;
  }
  pointer = place;
  const { frame } = place;
  const { grid, covers } = layer.queries;
  const size = grid.map((cells, axis) => covers.size[axis] / cells);
  const at = [place.y, place.x].map((pixel, axis) =>
    Math.max(0, Math.min(grid[axis] - 1, Math.floor((pixel - covers.first[axis]) / size[axis]))),
  );
  const cell = { first: at.map((i, axis) => covers.first[axis] + i * size[axis]), size };
  const query = { ...frame.run.query, layer: attending, at: at.join() };
  frame.showField(cell);
  if (asked === (asked = JSON.stringify(query))) return;
  inTurn(async () => {
    const attention = await ask("attention", query);
    const title = `What the place ${at.join(", ")} attends to in ${layer.module || layer.label}`;
    if (asked) showHeads(frame, attention, cell, title);
  });
}

// How one value of a convolution, a pooling or a resampling was made.
import { cardRoom } from "./card.js";
import { counted, decimal, html } from "./dom.js";
import { colourMap, cssColour, makeImage, showImage } from "./paint.js";

/**
 * @typedef {import("./protocol.js").Terms} Terms
 * @typedef {Terms["planes"][number]} Plane
 */

/** A larger window is drawn in colours alone. */
const MOST_NUMBERED = 7;
const CELL_WIDTH = 42;
const PICTURE_SIDE = 128;

const RULES = {
  convolution: "Each input in the window is multiplied by the kernel's weight, and all are added.",
  transposed: "Each input stamps the kernel on the output. These are the stamps that reach here.",
  maximum: "It is the highest value in the window.",
  average: "It is the mean of the window.",
  resampling: "It is a weighted sum of the nearest inputs.",
  copy: "It is a copy of one input value.",
};

/** @param {number} value */
function cellText(value) {
  const size = Math.abs(value);
  const decimals = [1, 10, 100].filter((limit) => size < limit).length;
  const text = size < 1e4 ? value.toFixed(decimals) : value.toExponential(0);
  return Number(text) === 0 ? "0" : text.replace(/^(-?)0\./, "$1.").replace(/^-/, "−");
}

/** @param {Terms} terms */
function isNumbered({ rows, columns }) {
  return Math.max(rows.length, columns.length) <= MOST_NUMBERED;
}

/** @param {Float32Array[]} lists */
function peakOf(lists) {
  return Math.max(...lists.map((list) => list.reduce((most, x) => Math.max(most, Math.abs(x)), 0)));
}

/**
 * @param {Terms} terms @param {Float32Array} numbers @param {number} peak
 * @param {"window" | "weights"} kind @param {number} [winner]
 */
function matrix(terms, numbers, peak, kind, winner) {
  const { rows, columns } = terms;
  const colours = colourMap("RdBu_r");
  const share = (/** @type {number} */ i) => 0.5 + (0.36 * numbers[i]) / (peak || 1);
  const isOutside = (/** @type {number} */ i) =>
    rows[Math.floor(i / columns.length)] < 0 || columns[i % columns.length] < 0;
  if (!isNumbered(terms)) {
    const image = makeImage(columns.length, rows.length, (pixels) =>
      pixels.forEach((_, i) => (pixels[i] = colours[Math.floor(256 * share(i))])),
    );
    return showImage(html("canvas", { class: `pixels ${kind}` }), image);
  }
  const cells = Array.from(numbers, (number, i) =>
    isOutside(i)
      ? html("span", { class: "outside" }, kind === "weights" ? cellText(number) : "")
      : html(
          "span",
          {
            class: number === winner && "winner",
            style: `background: ${cssColour(colours, share(i))}`,
          },
          cellText(number),
        ),
  );
  return html("div", { class: `matrix ${kind}`, style: `--columns: ${columns.length}` }, ...cells);
}

/** @param {string} noun @param {number[]} places */
function span(noun, places) {
  const inside = places.filter((place) => place >= 0);
  const [first, last] = [Math.min(...inside), Math.max(...inside)];
  return inside.length
    ? (first === last ? `${noun} ${first}` : `${noun}s ${first} to ${last}`)
    : "";
}

/** @param {Terms} terms @param {Plane} plane */
function planeFigure(terms, { channel, slice, values, weights, result }) {
  const { kind, planes } = terms;
  const peak = (/** @type {"values" | "weights"} */ key) => peakOf(planes.map((each) => each[key]));
  const factor =
    kind === "average"
      ? html("span", {}, `1/${Math.round(1 / weights[0])}`)
      : kind !== "maximum" && kind !== "copy" && matrix(terms, weights, peak("weights"), "weights");
  const name = [channel >= 0 && `input channel ${channel}`, slice >= 0 && `slice ${slice}`];
  return html(
    "figure",
    { class: "stack" },
    html(
      "div",
      { class: "line" },
      matrix(terms, values, peak("values"), "window", kind === "maximum" ? result : undefined),
      factor && "×",
      factor,
    ),
    html("figcaption", { class: "muted" }, name.filter(Boolean).join(", ")),
  );
}

/** @param {Terms} terms */
function sumLine({ kind, planes, others, rest, bias, result }) {
  const term = (/** @type {string} */ figure, /** @type {string} */ name) =>
    html("span", { class: "term" }, html("b", {}, figure), html("small", {}, name));
  const parts = [
    ...planes.map(({ result: value, channel, slice }) => ({
      value,
      name: `channel ${channel}${slice >= 0 ? `, slice ${slice}` : ""}`,
    })),
    ...(others ? [{ value: rest, name: counted(others, "other") }] : []),
    ...(bias === undefined ? [] : [{ value: bias, name: "bias" }]),
  ];
  const signed = parts.map(({ value, name }, i) =>
    term(i ? `${value < 0 ? "−" : "+"} ${decimal(Math.abs(value), 4)}` : decimal(value, 4), name),
  );
  const name = { maximum: "maximum", average: "mean", copy: "copy" }[String(kind)] ?? "sum";
  return html(
    "div",
    { class: "line wraps sum" },
    ...(parts.length > 1 && kind !== "maximum" ? signed : []),
    term(`= ${decimal(result, 4)}`, name),
  );
}

/**
 * @param {Terms} terms @param {number} value The layer's own.
 * @param {string} place @param {boolean} isOff
 */
export function termsCard(terms, value, place, isOff) {
  const { kind, rows, columns, planes, others, result } = terms;
  const width = 2 * (isNumbered(terms) ? columns.length * CELL_WIDTH : PICTURE_SIDE) + 44;
  const drawn = planes.slice(0, Math.max(1, Math.floor(cardRoom() / width)));
  const isEmpty = !planes.length && !others;
  const isCopy = kind === "resampling" && planes[0]?.weights.join() === "1";
  const where = [span("row", rows), span("column", columns)].filter(Boolean).join(", ");
  const sentences = [
    isEmpty || !rows.length || !columns.length
      ? "No input lands here."
      : RULES[isCopy ? "copy" : kind],
    where && `It reads ${where}.`,
    [...rows, ...columns].includes(-1) &&
      (kind === "transposed" ? "No input meets the dashed weights." : "Dashed cells are padding."),
  ];
  const scale = Math.max(Math.abs(result), ...planes.map((plane) => Math.abs(plane.result)));
  const differs = Math.abs(value - result) > 1e-3 * scale;
  const after = isOff
    ? "The channel is switched off, which"
    : "The layer's activation or rounding then";
  return [
    html("h3", {}, `How ${place} was made`),
    html("p", { class: "muted" }, sentences.filter(Boolean).join(" ")),
    html("div", { class: "line planes" }, ...drawn.map((plane) => planeFigure(terms, plane))),
    sumLine(terms),
    differs && html("p", { class: "after" }, `${after} makes it ${decimal(value, 4)}.`),
  ];
}

// The paths between the overview's rows.
import { svg } from "./dom.js";
import { findSkips, resolutionColour } from "./structure.js";
import { view } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Layer} Layer
 * @typedef {import("./overview.js").Row} Row
 */

/**
 * The edges between these rows, none of which is a heading.
 * @param {Layer[]} layers @param {Row[]} rows
 */
function rowEdges(layers, rows) {
  const rowOf = new Int32Array(layers.length).fill(-1);
  rows.forEach(({ first, last }, row) => rowOf.fill(row, first, last + 1));
  // A path runs on through a layer that has no row.
  /** @type {number[][]} */
  const shown = [];
  const through = (/** @type {number} */ source) =>
    source < 0 || rowOf[source] >= 0 ? [source] : shown[source];
  for (const { sources } of layers) shown.push([...new Set(sources.flatMap(through))]);
  return shown.flatMap((sources, layer) =>
    sources
      .filter((source) => source >= 0 && rowOf[source] >= 0 && rowOf[source] < rowOf[layer])
      .map((source) => /** @type {[number, number]} */ ([rowOf[source], rowOf[layer]])),
  );
}

/** @param {Run} run @param {Row[]} rows @param {number[]} centres @param {number} width */
export function wiring(run, rows, centres, width) {
  const edges = view.search ? [] : rowEdges(run.layers, rows);
  const skips = findSkips(edges);
  const trunk = width - 12;
  const pitch = Math.min(12, (trunk - 12) / (1 + Math.max(0, ...skips.map(({ lane }) => lane))));
  const steps = edges
    .filter(([from, to]) => to === from + 1)
    .map(([from, to]) => `M${trunk} ${centres[from]}V${centres[to]}`);
  const bends = skips.flatMap(({ from, to, lane }) =>
    to.map((end) => {
      const x = trunk - 6 - (lane + 1) * pitch;
      const [top, bottom] = [centres[from], centres[end]];
      return svg("path", {
        class: "skip",
        stroke: resolutionColour(run.layers[rows[from].last], run),
        d: `M${trunk} ${top}Q${x} ${top} ${x} ${top + 20}V${bottom - 20}Q${x} ${bottom} ${trunk} ${bottom}`,
      });
    }),
  );
  const nodes = rows.map(({ block, last }, i) =>
    svg("rect", {
      x: trunk - 6,
      y: centres[i] - (block ? 10 : 6),
      width: 12,
      height: block ? 20 : 12,
      rx: block ? 4 : 6,
      fill: resolutionColour(run.layers[last], run),
    }),
  );
  return svg(
    "svg",
    { class: "wiring", width, "aria-hidden": "true" },
    svg("path", { class: "trunk", d: steps.join("") }),
    ...bends,
    ...nodes,
  );
}

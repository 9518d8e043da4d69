// The whole network in one strip: a bar for each layer, as high as its maps, under its skips.
import { hideTooltip, html, setChildren, showTooltip, svg } from "./dom.js";
import { isVector, matches, resolutionColour, shapeText, sideOf } from "./structure.js";
import { changeDetector, update, view } from "./view.js";

/** @typedef {import("./protocol.js").Run} Run */

const HEIGHT = 66;
const TALLEST_BAR = 46;

export const ribbon = html("nav", {
  class: "ribbon",
  "aria-label": "All layers",
  pointerleave: hideTooltip,
});
const marker = html("div", { class: "ribbon-marker" });
const needsDrawing = changeDetector();

/** @param {import("./protocol.js").Layer[]} layers */
function usualSize(layers) {
  /** @type {Record<string, number>} */
  const counts = { "": 0 };
  let usual = "";
  for (const { extents } of layers.filter((layer) => !isVector(layer))) {
    const size = extents.join("×");
    counts[size] = (counts[size] ?? 0) + 1;
    if (counts[size] > counts[usual]) usual = size;
  }
  return usual;
}

/**
 * Each run of layers with one resolution, named where there is room.
 * @param {Run} run
 */
function resolutionLabels({ layers }) {
  /** @type {import("./protocol.js").Layer[][]} */
  const runs = [];
  for (const layer of layers) {
    const last = runs[runs.length - 1];
    // Padding, or a window without any, changes the size only a little.
    const same = last && Math.abs(Math.log2(sideOf(layer) / sideOf(last[0]))) < 0.4;
    if (same || (last && isVector(layer))) last.push(layer);
    else runs.push([layer]);
  }
  return html(
    "div",
    { class: "ribbon-labels" },
    ...runs.map((run) =>
      html("div", { style: `flex: ${run.length}` }, html("i"), html("span", {}, usualSize(run))),
    ),
  );
}

/** @param {Run} run */
function drawing(run) {
  const { layers } = run;
  // A detector's long list of boxes would dwarf its maps.
  const placed = layers.filter(({ covers }) => covers);
  const longest = Math.max(1, ...(placed.length ? placed : layers).map(sideOf));
  const tops = layers.map(
    (layer) => HEIGHT - Math.max(4, TALLEST_BAR * Math.min(1, sideOf(layer) / longest) ** 0.6),
  );
  const bars = layers.map((layer, i) =>
    svg("rect", {
      x: i + 0.1,
      width: layers.length > 250 ? 1 : 0.8,
      y: tops[i],
      height: HEIGHT - tops[i],
      fill: resolutionColour(layer, run),
      opacity: matches(layer, view.search) ? 1 : 0.15,
    }),
  );
  const arcs = layers.flatMap(({ sources }, to) =>
    sources
      .filter((from) => from >= 0 && from < to - 1)
      .map((from) => {
        const peak =
          Math.min(tops[from], tops[to]) - 8 - 22 * Math.sqrt((to - from) / layers.length);
        return `M${from + 0.5} ${tops[from]}C${from + 0.5} ${peak} ${to + 0.5} ${peak} ${to + 0.5} ${tops[to]}`;
      }),
  );
  const under = (/** @type {MouseEvent} */ event) => {
    const { left, width } = picture.getBoundingClientRect();
    return layers[
      Math.max(
        0,
        Math.min(layers.length - 1, Math.floor(((event.clientX - left) / width) * layers.length)),
      )
    ];
  };
  const picture = svg(
    "svg",
    {
      viewBox: `0 0 ${layers.length} ${HEIGHT}`,
      preserveAspectRatio: "none",
      click: (event) => update({ layer: under(event).name }),
      pointermove: (event) =>
        showTooltip(
          event,
          `${under(event).label}\n${under(event).type} · ${shapeText(under(event))}`,
        ),
    },
    svg("path", { d: arcs.join("") }),
    ...bars,
  );
  return picture;
}

/** @param {Run} run @param {number} current -1 for none. */
export function showRibbon(run, current) {
  const sizes = run.layers.map(({ extents }) => extents);
  if (needsDrawing(run.extents, sizes, view.search))
    setChildren(ribbon, html("div", {}, marker, drawing(run)), resolutionLabels(run));
  ribbon.hidden = !sizes.length;
  marker.hidden = current < 0;
  marker.style.left = `${(100 * current) / run.layers.length}%`;
  marker.style.width = `${100 / run.layers.length}%`;
}

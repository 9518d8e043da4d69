// One layer's page: its facts, its histogram, and its channels or kernels.
import { Channels, sharedScale } from "./channels.js";
import { button, compact, decimal, facts, html, menu, segments, setChildren, svg } from "./dom.js";
import { Grid } from "./grid.js";
import { describeKernels, kernelContents } from "./kernels.js";
import { colourMap, colourMaps, cssColour } from "./paint.js";
import { live } from "./protocol.js";
import { isVector, nameWithin, shapeText, shortName } from "./structure.js";
import { changeDetector, update, view } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Layer} Layer
 * @typedef {import("./protocol.js").Maps} Maps
 */

const MARGIN = 20;
const head = html("div", { class: "page-head layer-head" });
const tools = html("div", { class: "line wraps tools" });
const body = html("div", { class: "stack layer-body" });
/** Rebuilding the tools would end the drag of a slider. */
const toolsChanged = changeDetector();

/**
 * On a square-root scale, or the zeros after a ReLU would flatten the rest.
 * @param {Layer} layer @param {Maps[]} maps
 */
function histogram(layer, maps) {
  const { histogram: counts, lowest, highest } = maps[0];
  const [low, high] = sharedScale(layer, maps) ?? [lowest, highest];
  const most = Math.max(1, ...counts);
  const bars = counts.map((count, i) => {
    const height = count ? Math.max(1.5, 44 * Math.sqrt(count / most)) : 0;
    const value = lowest + ((i + 0.5) / counts.length) * (highest - lowest);
    const fill = cssColour(colourMap(view.colours), (value - low) / (high - low || 1));
    return svg(
      "g",
      { fill },
      svg("title", {}, `${count} near ${decimal(value)}`),
      svg("rect", { class: "bin", x: i, y: 44 - height, width: 0.8, height }),
      svg("rect", { x: i, y: 46, width: 1.1, height: 4 }),
    );
  });
  return html(
    "figure",
    { class: "histogram", "aria-label": "Histogram" },
    svg("svg", { viewBox: `0 0 ${counts.length} 50`, preserveAspectRatio: "none" }, ...bars),
    html(
      "figcaption",
      { class: "muted" },
      html("span", {}, decimal(lowest)),
      html("span", {}, decimal(highest)),
    ),
  );
}

/** @param {Run} run @param {number} index @param {Maps[]} maps */
function showHead({ layers, macs }, index, maps) {
  const layer = layers[index];
  const { dead, nonFinite } = maps[0]?.faults ?? { dead: 0, nonFinite: 0 };
  const step = (
    /** @type {string} */ label,
    /** @type {string} */ name,
    /** @type {Layer | undefined} */ target,
  ) =>
    button(label, () => update({ layer: target?.name }), {
      "aria-label": name,
      title: target?.name,
      disabled: !target,
    });
  const read = layer.sources.filter((source) => source >= 0).map((source) => layers[source].name);
  const sources = read.slice(-3).map((name) =>
    html(
      "button",
      { class: "chip clipped", click: () => update({ layer: name }) },
      nameWithin(name, layer.name.split("/")),
    ),
  );
  setChildren(
    head,
    html(
      "div",
      { class: "line title" },
      button("Overview", () => update({ layer: "" })),
      step("‹", "Previous layer", layers[index - 1]),
      step("›", "Next layer", layers[index + 1]),
      html(
        "h2",
        { class: "clipped", title: layer.name },
        html("bdi", {}, layer.module || shortName(layer.name)),
      ),
    ),
    facts({
      Type: layer.type,
      Name: layer.module && layer.module !== layer.name && shortName(layer.name),
      Maps: html("span", { title: `(${layer.shape.join(", ")})` }, shapeText(layer)),
      Weights: layer.params > 0 && compact(layer.params),
      "Multiply-adds":
        layer.macs > 0 && `${compact(layer.macs)} · ${decimal((100 * layer.macs) / macs, 2)}%`,
      "Receptive field":
        layer.field &&
        `${layer.field.size.join("×")}, stride ${[...new Set(layer.field.stride.map((each) => decimal(each)))].join("×")}`,
      Silent: !isVector(layer) && `${dead} of ${layer.channels}`,
      [read.length > sources.length ? `Reads ${read.length}, lastly` : "Reads"]:
        read.length > 0 && html("span", { class: "line sources" }, ...sources),
      "Not finite": nonFinite > 0 && String(nonFinite),
    }),
    maps.length > 0 && histogram(layer, maps),
  );
}

/**
 * @param {string} label
 * @param {number} value
 * @param {number} min
 * @param {number} max
 * @param {(value: number) => void} slide
 */
function slider(label, value, min, max, slide) {
  const input = html("input", { type: "range", "aria-label": label, min, max, value });
  input.addEventListener("input", () => slide(input.valueAsNumber));
  return html("label", { class: "field" }, label, input);
}

/** @param {Layer} layer @param {Maps | undefined} maps Missing where kernels are shown. */
function showTools(layer, maps) {
  const focused = [...tools.querySelectorAll("button, select")].indexOf(
    /** @type {Element} */ (document.activeElement),
  );
  setChildren(
    tools,
    layer.hasKernels &&
      segments(["maps", "kernels"], maps ? "maps" : "kernels", (show) => update({ show })),
    ...(maps
      ? [
          menu("Sort", ["index", "strength", "sparsity"], view.sort, (sort) => update({ sort })),
          menu("Scale", ["channel", "layer", "symmetric"], view.scale, (scale) =>
            update({ scale }),
          ),
          menu("Colours", [...colourMaps.keys()], view.colours, (colours) => update({ colours })),
          live &&
            maps.slices > 1 &&
            slider("Slice", maps.slice, 0, maps.slices - 1, (slice) => update({ slice })),
        ]
      : []),
    slider("Size", view.size, 32, 320, (size) => update({ size })),
  );
  /** @type {HTMLElement | undefined} */ (
    tools.querySelectorAll("button, select")[focused]
  )?.focus();
}

/** @param {Layer} layer @param {Maps} maps */
function describeMaps(layer, { tiles, slice, slices }) {
  return [
    slices > 1 && `Slice ${slice} of ${slices}.`,
    tiles.channels.length < layer.channels &&
      `The ${tiles.channels.length} strongest of ${layer.channels} channels.`,
    tiles.step > 1 && `Shrunk ${tiles.step} times.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/**
 * Returns the channels, unless kernels are shown.
 * @param {HTMLElement} scroller @param {Run[]} runs @param {number} index @param {Maps[]} maps
 * @param {import("./protocol.js").Kernels | undefined} kernels
 * @param {import("./lazy.js").LazyCanvases} canvases
 */
export function showLayer(scroller, runs, index, maps, kernels, canvases) {
  const layer = runs[0].layers[index];
  if (!head.isConnected) scroller.replaceChildren(head, tools, body);
  showHead(runs[0], index, maps);
  if (toolsChanged(maps[0]?.slices, index, view.show, view.sort, view.scale, view.colours))
    showTools(layer, kernels ? undefined : maps[0]);
  const room = scroller.clientWidth - 2 * MARGIN;
  const channels =
    !kernels && maps.length ? new Channels(runs, index, maps, room, canvases) : undefined;
  const grid = kernels
    ? new Grid(kernelContents(kernels, Math.max(32, view.size)), room, canvases)
    : channels?.grid;
  const caption = kernels
    ? describeKernels(kernels)
    : maps.length
      ? describeMaps(layer, maps[0])
      : "This layer has no values.";
  setChildren(body, caption && html("p", { class: "muted caption" }, caption), grid?.element);
  return channels;
}

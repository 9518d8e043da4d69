// One layer's page: its facts, its histogram, and its channels or kernels.
import { Channels, layerRange, sharedScale, sorting } from "./channels.js";
import { button, compact, decimal, facts, html, menu, segments, setChildren, svg } from "./dom.js";
import { Grid } from "./grid.js";
import { describeKernels, kernelContents } from "./kernels.js";
import { colourBar, colourMap, colourMaps } from "./paint.js";
import { live } from "./protocol.js";
import { isVector, labelBeside, shapeText, shortName } from "./structure.js";
import { changeDetector, update, view } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Layer} Layer
 * @typedef {import("./protocol.js").Maps} Maps
 */

const MARGIN = 20;
const head = html("div", { class: "page-head layer-head" });
const distribution = html("figure", { class: "histogram", "aria-label": "Histogram" });
const silent = html("span");
const legend = html("p", { class: "line muted legend" });
const tools = html("div", { class: "line wraps tools" });
const body = html("div", { class: "stack layer-body" });
/** Rebuilding the tools would end the drag of a slider. */
const toolsChanged = changeDetector();

/**
 * On a square-root scale, or the zeros after a ReLU would flatten the rest.
 * @param {number} index @param {Maps} maps
 */
function showHistogram(index, maps) {
  const { histogram: counts, lowest, highest } = maps;
  const [low, high] = layerRange(index, [maps]);
  const most = Math.max(1, ...counts);
  const width = (highest - lowest) / (high - low) || 1;
  const left = (counts.length * (lowest - low)) / (high - low) || 0;
  const bars = counts.map((count, i) => {
    const height = count ? Math.max(1.5, 48 * Math.sqrt(count / most)) : 0;
    const value = lowest + ((i + 0.5) / counts.length) * (highest - lowest);
    return svg(
      "rect",
      { class: "bin", x: left + i * width, y: 50 - height, width: 0.8 * width, height },
      svg("title", {}, `${count} near ${decimal(value)}`),
    );
  });
  setChildren(
    distribution,
    svg("svg", { viewBox: `0 0 ${counts.length} 50`, preserveAspectRatio: "none" }, ...bars),
    html(
      "figcaption",
      { class: "muted" },
      html("span", {}, decimal(low)),
      html("span", {}, "all values"),
      html("span", {}, decimal(high)),
    ),
  );
}

/**
 * What the page says of the layer's values, which changes more often than the rest.
 * @param {Run} run @param {number} index @param {Maps[]} maps
 */
export function showValues(run, index, maps) {
  const scale = sharedScale(run, index, maps);
  const [low, high] = scale?.map((end) => decimal(end)) ?? ["lowest", "highest"];
  const whose = scale ? "in every map" : "of each map";
  setChildren(legend, low, colourBar(colourMap(view.colours)), `${high} ${whose}`);
  silent.textContent = `${maps[0].faults.dead} of ${run.layers[index].channels}`;
  showHistogram(index, maps[0]);
}

/**
 * One number where all axes agree.
 * @param {(number | string)[]} numbers
 */
function perAxis(numbers) {
  return new Set(numbers).size === 1 ? String(numbers[0]) : numbers.join("×");
}

/**
 * A separable convolution has two windows.
 * @param {Layer} layer
 */
function windowFacts({ windows }) {
  const each = (/** @type {(window: import("./protocol.js").Window) => string} */ text) =>
    windows.map(text).join(" then ");
  const convolves = windows.some(({ groups }) => groups > 0);
  const sides = (/** @type {number[]} */ [begin, end]) =>
    (begin === end ? begin : `(${begin}, ${end})`);
  return {
    [convolves ? "Kernel" : "Window"]: each(
      ({ size, transposed }) => size.join("×") + (transposed ? ", transposed" : ""),
    ),
    Stride: each(({ stride }) => perAxis(stride)),
    Padding: each(({ padding }) => perAxis(padding.map(sides))),
    Dilation: each(({ dilation }) => perAxis(dilation)),
    Groups: convolves && each(({ groups }) => String(groups)),
  };
}

/**
 * Positions that all see the same have no stride.
 * @param {Layer} layer
 */
function fieldText({ field }) {
  if (!field) return undefined;
  const strides = field.stride.filter(Boolean).map((stride) => decimal(stride));
  return `${field.size.join("×")}${strides.length ? `, stride ${perAxis(strides)}` : ""}`;
}

/** @param {Run} run @param {number} index @param {Maps[]} maps */
function showHead({ layers, macs }, index, maps) {
  const layer = layers[index];
  const nonFinite = maps[0]?.faults.nonFinite ?? 0;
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
  const read = layer.sources.filter((source) => source >= 0).map((source) => layers[source]);
  const sources = read.slice(-3).map((source) =>
    html(
      "button",
      { class: "chip clipped", title: source.label, click: () => update({ layer: source.name }) },
      labelBeside(source, layer),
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
        html("bdi", {}, layer.label),
      ),
      read.length > 0 &&
        html(
          "span",
          { class: "line muted sources" },
          read.length > sources.length ? `reads ${read.length}, lastly` : "reads",
          ...sources,
        ),
    ),
    facts({
      Type: layer.type,
      Name: !layer.label.endsWith(shortName(layer.name)) && !layer.name.includes("/") && layer.name,
      Maps: html("span", { title: `(${layer.shape.join(", ")})` }, shapeText(layer)),
      ...windowFacts(layer),
      Weights: layer.params > 0 && compact(layer.params),
      "Multiply-adds":
        layer.macs > 0 && `${compact(layer.macs)} · ${decimal((100 * layer.macs) / macs, 2)}%`,
      "Receptive field": fieldText(layer),
      Silent: !isVector(layer) && maps.length > 0 && silent,
      "Not finite": nonFinite > 0 && String(nonFinite),
    }),
    maps.length > 0 && distribution,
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

/** @param {Run} run @param {number} index @param {Maps | undefined} maps Missing for kernels. */
function showTools(run, index, maps) {
  const layer = run.layers[index];
  const { choices, chosen } = sorting(run, index);
  const focused = [...tools.querySelectorAll("button, select")].indexOf(
    /** @type {Element} */ (document.activeElement),
  );
  setChildren(
    tools,
    layer.hasKernels &&
      segments(["maps", "kernels"], maps ? "maps" : "kernels", (show) => update({ show })),
    ...(maps
      ? [
          menu("Sort", choices, chosen, (sort) => update({ sort })),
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
    maps && legend,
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
    showTools(runs[0], index, kernels ? undefined : maps[0]);
  if (maps.length) showValues(runs[0], index, maps);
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

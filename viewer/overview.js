// Every layer in order, with its strongest channels and the paths between layers.
import { button, compact, counted, decimal, html, themeValue } from "./dom.js";
import { colourMap, drawBars, drawSprites, tileImage, tileRange } from "./paint.js";
import { page } from "./protocol.js";
import { steady } from "./steady.js";
import {
  findBlocks,
  halvings,
  isVector,
  labelWithin,
  matches,
  shapeText,
  shortName,
  sideOf,
} from "./structure.js";
import { className } from "./targets.js";
import { update, view } from "./view.js";
import { wiring } from "./wiring.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Layer} Layer
 * @typedef {import("./structure.js").Block} Block
 * @typedef {import("./lazy.js").LazyCanvases} LazyCanvases
 * @typedef {{first: number, last: number, around: string[], block?: Block, open?: boolean}} Row
 */

const MOST_ROWS_UNFOLDED = 64;
const GAP = 4;
const NARROW = 640;

/**
 * Layers that only reshape or quantise get no row. A search finds them.
 * @param {Layer[]} layers
 * @param {(Block | number)[]} parts
 * @param {(block: Block, depth: number) => boolean} isOpen
 * @param {string[]} around The prefixes of the blocks that they lie in.
 * @returns {Row[]}
 */
function listRows(layers, parts, isOpen, around = []) {
  return parts.flatMap((part) => {
    if (typeof part === "number")
      return layers[part].isMinor ? [] : [{ first: part, last: part, around }];
    const open = isOpen(part, around.length);
    return [
      { first: part.first, last: part.last, around, block: part, open },
      ...(open ? listRows(layers, part.parts, isOpen, [...around, part.prefix]) : []),
    ];
  });
}

function flippedBlocks() {
  return view.flipped.split(".").filter(Boolean).map(Number);
}

/** @param {Layer[]} layers @returns {Row[]} */
function visibleRows(layers) {
  if (view.search)
    return layers.flatMap((layer, i) =>
      matches(layer, view.search) ? [{ first: i, last: i, around: [] }] : [],
    );
  const blocks = findBlocks(layers);
  const fits = (/** @type {number} */ levels) =>
    listRows(layers, blocks, (_, depth) => depth < levels).length <= MOST_ROWS_UNFOLDED;
  const levels = { open: Infinity, shut: 0 }[view.blocks] ?? [Infinity, 3, 2, 1].find(fits) ?? 0;
  const flipped = flippedBlocks();
  return listRows(layers, blocks, (block, depth) => depth < levels !== flipped.includes(block.id));
}

/**
 * The layers whose thumbnails the overview shows.
 * @param {Run} run
 */
export function thumbnailLayers({ layers }) {
  return visibleRows(layers).flatMap(({ open, last }) => (open ? [] : [last]));
}

/** @param {Block} block */
function flip({ id }) {
  const flipped = flippedBlocks();
  update({
    flipped: (flipped.includes(id)
      ? flipped.filter((other) => other !== id)
      : [...flipped, id]
    ).join("."),
  });
}

/**
 * The larger a layer's maps, the larger its thumbnails. Two runs share the width.
 * @param {Run[]} runs @param {number} index @param {number} room @param {LazyCanvases} canvases
 */
function thumbnails(runs, index, room, canvases) {
  const layer = runs[0].layers[index];
  if (!layer.thumbnails) return html("span", { class: "muted" }, "no values");
  const share = (room - 16 * (runs.length - 1)) / runs.length;
  const aspect = layer.thumbnails.width / layer.thumbnails.height;
  const side = Math.max(34, Math.min(92, 92 - 12 * halvings(layer, runs[0])));
  const height = isVector(layer)
    ? 34
    : Math.round(Math.max(20, side / Math.max(1, Math.sqrt(aspect))));
  const width = Math.min(share, Math.round(height * Math.max(0.25, Math.min(8, aspect))));
  return canvases.add(room, height, (context) =>
    runs.forEach((run, part) => {
      const { thumbnails: tiles, channels } = run.layers[index];
      const left = Math.round(part * (share + 16));
      if (!tiles) return;
      if (isVector(run.layers[index])) {
        context.fillStyle = themeValue(part ? "second" : "accent");
        const bars = { x: left, width: Math.min(share, 420, channels * 24), height };
        drawBars(context, tiles, channels, bars, `${index}`);
        if (run.classes.layers.includes(index) && run.name) {
          const values = Array.from(tiles.channels, (_, i) => tileRange(tiles, i)[0]);
          const highest = tiles.channels[values.indexOf(Math.max(...values))];
          context.font = `12px ${themeValue("sans")}`;
          if (runs.length === 1)
            context.fillText(className(run, highest), bars.width + 10, height / 2 + 4);
        }
        return;
      }
      const length = Math.min(tiles.channels.length, Math.floor((share + GAP) / (width + GAP)));
      drawSprites(
        context,
        Array.from({ length }, (_, i) => ({
          image: tileImage(
            tiles,
            i,
            colourMap(view.colours),
            steady(`thumbnail ${part} ${index}:${tiles.channels[i]}`, tileRange(tiles, i)),
          ),
          x: left + i * (width + GAP),
          y: 0,
          width,
          height,
        })),
      );
    }),
  );
}

/** @param {Run} run @param {Row} row */
function rowChips(run, { first, last }) {
  const layer = run.layers[last];
  const before = run.layers[run.layers[first].sources[0]] ?? run;
  const ratio = isVector(layer) || isVector(before) ? 1 : sideOf(layer) / sideOf(before);
  const { sources, inputs } = run.layers[first];
  const entering = inputs.filter((i) => !sources.some((s) => run.layers[s]?.inputs.includes(i)));
  return [
    ...(run.inputs.length > 1 ? entering : []).map((i) =>
      html("span", { class: "chip clipped", title: "An input" }, `← ${run.inputs[i]}`),
    ),
    Math.abs(Math.log2(ratio)) > 0.4 &&
      html(
        "span",
        { class: "chip" },
        ratio < 1 ? `↓ ${decimal(1 / ratio, 2)}×` : `↑ ${decimal(ratio, 2)}×`,
      ),
    Boolean(layer.dead && run.name && !run.query.frame) &&
      html("span", { class: "chip warning" }, `${layer.dead} silent`),
    Boolean(layer.nonFinite) &&
      html("span", { class: "chip warning" }, `${layer.nonFinite} not finite`),
  ];
}

/** @param {Run[]} runs @param {Row} row @param {number} room @param {LazyCanvases} canvases */
function rowElement(runs, row, room, canvases) {
  const { block, open, first, last, around } = row;
  const layer = runs[0].layers[last];
  const style = `--depth: ${Math.min(around.length, 4)}`;
  const outer = around[around.length - 1] ?? "";
  const size = counted(last - first + 1, "layer");
  const fold =
    block &&
    html(
      "button",
      { class: "name clipped fold", "aria-expanded": String(open), click: () => flip(block) },
      labelWithin(block.prefix, outer),
    );
  if (open)
    return html(
      "div",
      { class: "row heading", style },
      html("div", { class: "about line" }, fold, html("span", { class: "muted" }, size)),
    );
  const click = () => update({ layer: layer.name });
  const params = runs[0].layers.slice(first, last + 1).reduce((sum, each) => sum + each.params, 0);
  const details = [
    block ? size : layer.type,
    shapeText(layer),
    params && `${compact(params)} weights`,
  ];
  return html(
    "div",
    { class: "row", style },
    html(
      "div",
      { class: "about" },
      html(
        "div",
        { class: "line" },
        fold ||
          html(
            "button",
            { class: "name clipped", title: layer.name, click },
            labelWithin(layer.label, outer),
          ),
        ...rowChips(runs[0], row),
      ),
      html("div", { class: "muted clipped details" }, details.filter(Boolean).join(" · ")),
    ),
    html(
      "button",
      { class: "strip", tabindex: -1, "aria-label": `Open ${layer.name}`, click },
      thumbnails(runs, last, room, canvases),
    ),
  );
}

/** @param {Run} run */
function notices({ skipped }) {
  const causes = skipped.filter(({ isCause }) => isCause);
  return [
    ...causes.map(({ reason }) => html("p", { class: "notice warning" }, reason)),
    page.thinned &&
      html("p", { class: "notice" }, `To stay small, this report holds ${page.thinned}.`),
  ];
}

/** @param {Run["skipped"][number]} layer */
function skippedRow({ name, type, reason, isCause }) {
  return html(
    "div",
    { class: "row skipped muted", style: "--depth: 0" },
    html(
      "div",
      { class: "about" },
      html("div", { class: "clipped", title: name }, shortName(name)),
      html("div", { class: "clipped details" }, type),
    ),
    html("span", { class: "clipped" }, isCause ? "cannot run" : `left out: ${reason}`),
  );
}

/**
 * Returns a function that takes new values for the same rows, to be painted next.
 * @param {HTMLElement} scroller @param {Run[]} first @param {LazyCanvases} canvases
 */
export function showOverview(scroller, first, canvases) {
  const runs = [...first];
  const [run] = runs;
  const rows = visibleRows(run.layers);
  const skipped = run.skipped.filter((layer) => matches(layer, view.search));
  const narrow = scroller.clientWidth < NARROW;
  const gutter = narrow ? 44 : 72;
  const about = narrow ? 0 : Math.min(310, Math.round(scroller.clientWidth * 0.3));
  const room = Math.max(60, scroller.clientWidth - gutter - about - 36);
  const elements = rows.map((row) => rowElement(runs, row, room, canvases));
  const list = html(
    "div",
    { class: narrow ? "rows narrow" : "rows", style: `--gutter: ${gutter}px; --about: ${about}px` },
    ...elements,
    ...skipped.map(skippedRow),
  );
  const found = rows.length + skipped.length;
  const foldable = rows.some(({ block }) => block);
  scroller.replaceChildren(
    html(
      "div",
      { class: "stack page-head" },
      html(
        "div",
        { class: "line" },
        html("h2", {}, view.search ? `${counted(found, "layer")} found` : "Overview"),
        html(
          "span",
          { class: "muted grows clipped" },
          !narrow && "The strongest channels of each layer. Choose one to see them all.",
        ),
        foldable && button("Fold all", () => update({ blocks: "shut", flipped: "" })),
        foldable && button("Unfold all", () => update({ blocks: "open", flipped: "" })),
      ),
      ...notices(run),
    ),
    list,
  );
  const centres = elements
    .filter((_, i) => !rows[i].open)
    .map((row) => row.offsetTop + (narrow ? 16 : row.offsetHeight / 2));
  list.append(
    wiring(
      run,
      rows.filter(({ open }) => !open),
      centres,
      gutter,
    ),
  );
  return (/** @type {Run[]} */ later) => runs.splice(0, runs.length, ...later);
}

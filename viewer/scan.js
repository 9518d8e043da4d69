// The page of `cnnscope scan`: the findings, the mistakes, and each layer's channels.
import { button, counted, facts, html, menu, otherTheme, setChildren, setTheme } from "./dom.js";
import { answersView, figureView } from "./scan_answers.js";
import { channelCard, wholePercent } from "./scan_channel.js";
import { channelsOf, placesIn, scan } from "./scan_data.js";

/** @typedef {import("./scan_data.js").Channel} Channel */
/** @typedef {import("./scan_data.js").Layer} Layer */

const CARDS_AT_ONCE = 48;
const ALL_CLASSES = "all classes";
/** In place of a layer's number. */
const ANSWERS = -1;

/**
 * Each order puts the highest score first.
 * @type {Record<string, (channel: Channel) => number>}
 */
const ORDERS = {
  peak: (channel) => channel.peak,
  selectivity: (channel) => channel.selectivity,
  mean: (channel) => channel.mean,
  sparsity: (channel) => channel.sparsity,
  findings: (channel) => channel.flags.length,
  number: (channel) => -channel.number,
};

const state = { layer: 0, order: "peak", best: ALL_CLASSES };
const layerList = html("nav", { "aria-label": "Layers" });
const layerView = html("section", { class: "layer stack" });

/** @param {number} layer @param {string} order */
function choose(layer, order = state.order) {
  Object.assign(state, { layer, order });
  showLayer();
  layerView.scrollIntoView({ block: order === "findings" ? "start" : "nearest" });
}

/** @param {import("./scan_data.js").Finding} finding */
function findingCard({ text, places, advice, figure }) {
  const rows = places.map((place) => {
    const layer = scan.layers.findIndex(({ name }) => name === place.layer);
    const order = place.channels.length ? "findings" : "peak";
    const name =
      layer < 0
        ? html("span", {}, place.layer)
        : html("button", { class: "link", click: () => choose(layer, order) }, place.layer);
    return html("li", {}, name, html("span", { class: "muted" }, ` ${place.text}`));
  });
  return html(
    "details",
    { class: "finding", open: advice.length > 0 && "" },
    html("summary", {}, text),
    html("ul", {}, ...rows, ...advice.map((line) => html("li", {}, line))),
    figureView(figure, "Pictures that have the patch"),
  );
}

function findingsView() {
  const { findings, unreadable, waiting } = scan;
  const lines = unreadable.map((line) => html("li", {}, line));
  return html(
    "section",
    { class: "findings card stack" },
    html("h3", {}, "Findings"),
    scan.changes && html("p", { class: "notice warning" }, `What if: scanned with ${scan.changes}.`),
    ...findings.map(findingCard),
    !findings.length && html("p", {}, "No channel is dead or repeated, and nothing else stands out."),
    lines.length > 0 &&
      html(
        "details",
        { class: "finding" },
        html("summary", {}, `${counted(lines.length, "unreadable picture")}, skipped`),
        html("ul", {}, ...lines),
      ),
    ...(scan.answers?.notes ?? []).map((note) => html("p", { class: "notice" }, note)),
    waiting > 0 && html("p", { class: "notice warning" }, `${counted(waiting, "picture")} not scanned yet.`),
  );
}

/** @param {Layer} layer @param {number} number */
function layerButton(layer, number) {
  const flagged = new Set(placesIn(layer).flatMap((place) => place.channels)).size;
  return html(
    "button",
    { title: layer.name, "data-layer": number, click: () => choose(number) },
    html("span", { class: "clipped name" }, html("bdi", {}, layer.name)),
    html(
      "span",
      { class: "line muted" },
      html("span", { class: "grows" }, [...layer.extents, layer.count].join("×")),
      flagged > 0 && html("span", { class: "chip warning" }, `${flagged} flagged`),
      layer.sheets.length > 0 && html("span", { class: "chip" }, "sheet"),
    ),
  );
}

/** @param {Layer} layer @param {Channel[]} channels */
function channelGrid(layer, channels) {
  const score = (/** @type {Channel} */ channel) => {
    const value = ORDERS[state.order](channel);
    return Number.isFinite(value) ? value : -Number.MAX_VALUE;
  };
  const left = channels
    .filter((c) => state.best === ALL_CLASSES || (c.selectivity > 0 && c.classes[0].name === state.best))
    .sort((a, b) => score(b) - score(a));
  const grid = html("div", { class: "channels" });
  const more = button("", addCards);
  function addCards() {
    grid.append(...left.splice(0, CARDS_AT_ONCE).map((channel) => channelCard(layer, channel)));
    more.textContent = `Show more (${left.length} left)`;
    more.hidden = left.length === 0;
  }
  if (!left.length) return [html("p", { class: "notice" }, "No channel here prefers this class.")];
  addCards();
  return [grid, more];
}

function showLayer() {
  for (const entry of layerList.children) {
    entry.setAttribute("aria-current", String(entry.getAttribute("data-layer") === String(state.layer)));
  }
  if (scan.answers && state.layer === ANSWERS) return setChildren(layerView, ...answersView(scan.answers));
  const layer = scan.layers[state.layer];
  const channels = channelsOf(layer);
  const known = channels.map((channel) => channel.sparsity).filter(Number.isFinite);
  /** @param {"order" | "best"} key */
  const setter = (key) => (/** @type {string} */ choice) => {
    state[key] = choice;
    showLayer();
  };
  const sheets = layer.sheets.map(({ file }, i) =>
    html("a", { href: file }, layer.sheets.length > 1 ? `Sheet ${i + 1}` : "Open the sheet"),
  );
  const hasClasses = scan.classes.length > 1;
  const orders = Object.keys(ORDERS).filter((order) => hasClasses || order !== "selectivity");
  const drawn = scan.method === "none" ? 0 : channels.filter((channel) => channel.drawn).length;
  setChildren(
    layerView,
    html("div", { class: "line" }, html("h2", {}, layer.name), html("span", { class: "chip" }, layer.type)),
    facts({
      Channels: String(layer.count),
      Maps: layer.extents.join("×"),
      "Receptive field": layer.field.join("×"),
      Zero: wholePercent(known.reduce((sum, share) => sum + share, 0) / known.length),
      Projections: drawn > 0 && `${scan.method}, of the ${drawn} strongest`,
    }),
    html(
      "div",
      { class: "line wraps controls" },
      menu("Sort by", orders, state.order, setter("order")),
      hasClasses && menu("Prefers", [ALL_CLASSES, ...scan.classes], state.best, setter("best")),
      ...sheets,
    ),
    html(
      "p",
      { class: "notice warning missing" },
      "Some patches are blank: they are cut from the data set's own files, which have moved or are of " +
        "a kind that this browser does not show. Channels on a sheet do not need them.",
    ),
    ...channelGrid(layer, channels),
  );
}

function start() {
  setTheme("");
  const sheeted = scan.layers.flatMap((layer, number) => (layer.sheets.length ? [number] : []));
  const accuracy = scan.answers?.headline;
  state.layer = accuracy ? ANSWERS : (sheeted[Math.floor((sheeted.length - 1) / 2)] ?? 0);
  const about = [
    `${counted(scan.scanned, "picture")} in ${scan.folder}`,
    scan.classes.length > 1 && `${scan.classes.length} classes`,
    `${scan.size.join("×")}, ${scan.preprocessing}`,
  ];
  const toAnswers = html(
    "button",
    { "data-layer": ANSWERS, click: () => choose(ANSWERS) },
    html("span", { class: "name" }, "Accuracy and mistakes"),
    html("span", { class: "line muted" }, accuracy),
  );
  setChildren(layerList, accuracy && toAnswers, ...scan.layers.map(layerButton));
  const tables = ["channels.csv", "top.csv", ...(scan.answers ? [scan.answers.file] : [])];
  document.body.append(
    html(
      "header",
      { class: "top-bar" },
      html("span", { class: "brand" }, "cnnscope"),
      html("h1", { class: "clipped" }, scan.model),
      html("span", { class: "muted clipped grows" }, about.filter(Boolean).join(" · ")),
      ...tables.map((file) => html("a", { href: file }, file)),
      button("◐", () => setTheme(otherTheme()), { "aria-label": "Switch the theme" }),
    ),
    layerList,
    html("main", { class: "stack" }, findingsView(), layerView),
  );
  showLayer();
  layerList.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
}

start();

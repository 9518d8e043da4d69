// Puts the page together, and keeps it in step with the view.
import { isPainting, setPainting } from "./brush.js";
import { connectCamera, frameOf, toggleCamera } from "./camera.js";
import { card, hideCard } from "./card.js";
import { changeList, showChanges, switchesAlone, toggled, undo } from "./changes.js";
import {
  button,
  compact,
  counted,
  hideError,
  hideTooltip,
  html,
  otherTheme,
  setTheme,
  showError,
} from "./dom.js";
import { leaveExplanation, showExplanation, updateExplanation, usualLayer } from "./explanation.js";
import { listenToKeys } from "./keys.js";
import { showLayer, showValues } from "./layer.js";
import { LazyCanvases } from "./lazy.js";
import { showOverview, thumbnailLayers } from "./overview.js";
import { patches, showPatches } from "./patches.js";
import { classSearch } from "./predictions.js";
import { ask, findRun, live, Refusal } from "./protocol.js";
import { ribbon, showRibbon } from "./ribbon.js";
import { showSidebar, sidebar } from "./sidebar.js";
import { saveSnapshot } from "./snapshot.js";
import { labelLayers, matches, shortName } from "./structure.js";
import { dropTargets, runAgain } from "./uploads.js";
import { changeDetector, update, view, watchView } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Maps} Maps
 * @typedef {import("./protocol.js").Query} Query
 */

/** Stepping through layers is quicker than this. */
const PAUSE_MS = 120;

const title = html("h1", { class: "clipped" });
const totals = html("span", { class: "muted clipped grows totals" });
const search = html("input", {
  type: "search",
  placeholder: "Find a layer",
  "aria-label": "Find a layer",
  input: (event) => update({ search: event.target.value, layer: "", explain: "" }),
  keydown: (event) => event.key === "Enter" && openFirstMatch(),
});
const scroller = html(
  "div",
  { class: "content" },
  html("p", { class: "muted page-head" }, "Running the model…"),
);
const canvases = new LazyCanvases(scroller);
const [layoutChanged, valuesChanged, pageChanged] = [
  changeDetector(),
  changeDetector(),
  changeDetector(),
];

/**
 * As they were opened, without the camera's frame and the user's changes.
 * @type {Run[]}
 */
let runs = [];
/** The layer whose channels are in view, or -1. */
let shownLayer = -1;
/**
 * What the page needs of a changed run, besides its answer.
 * @type {Query}
 */
let wanted = {};
/** @type {(runs: Run[], maps: Maps[]) => void} */
let takeValues = () => {};
/** @type {import("./channels.js").Channels | undefined} */
let channels;
let overviewScroll = 0;
let renders = 0;

function layerIndex() {
  return view.layer ? (runs[0]?.layers.findIndex(({ name }) => name === view.layer) ?? -1) : -1;
}

/** @param {number} step */
function stepLayer(step) {
  const ahead = (runs[0]?.layers ?? []).filter((_, i) => (i - shownLayer) * step > 0);
  if (step < 0) ahead.reverse();
  const next = ahead.find(({ covers, isMinor }) => !view.explain || (covers && !isMinor));
  if (next) update({ layer: next.name });
}

function openFirstMatch() {
  update({ layer: runs[0]?.layers.find((layer) => matches(layer, view.search))?.name ?? "" });
  search.blur();
}

function goBack() {
  hideError();
  search.blur();
  classSearch.blur();
  if (isPainting()) setPainting(false);
  else if (view.channel >= 0) update({ channel: -1, at: -1 });
  else update(view.layer || view.explain ? { layer: "", explain: "" } : { search: "" });
}

function switchChosen() {
  if (live && channels && view.channel >= 0) update({ changes: toggled(shownLayer, view.channel) });
}

/** @param {string} key */
function pressArrow(key) {
  const [across, down] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1] }[key] ?? [
    0, 1,
  ];
  if (channels) return channels.move(across, down);
  const names = /** @type {HTMLElement[]} */ ([...scroller.querySelectorAll(".name")]);
  if (!names.length) return scroller.scrollBy(0, 120 * down);
  return names[
    Math.max(0, names.indexOf(/** @type {HTMLElement} */ (document.activeElement)) + across + down)
  ]?.focus();
}

function savePicture() {
  const page = view.explain ? "explanation" : shortName(view.layer) || "overview";
  saveSnapshot(`${title.textContent}-${page}`, canvases).catch(showError);
}

/**
 * @param {Run[]} shown @param {number} index @param {Maps[]} maps
 * @param {import("./protocol.js").Kernels} [kernels]
 */
function showContent(shown, index, maps, kernels) {
  const focusedRow = [...scroller.querySelectorAll(".name")].indexOf(
    /** @type {Element} */ (document.activeElement),
  );
  if (scroller.querySelector(".rows")) overviewScroll = scroller.scrollTop;
  const scrolled = pageChanged(index, view.explain) ? 0 : scroller.scrollTop;
  const isOverview = index < 0 && !view.explain;
  hideTooltip();
  hideCard();
  canvases.clear();
  if (isOverview) {
    channels = undefined;
    takeValues = showOverview(scroller, shown, canvases);
  } else {
    channels = view.explain
      ? showExplanation(scroller, shown, index, maps, canvases)
      : showLayer(scroller, shown, index, maps, kernels, canvases);
    takeValues = (later, laterMaps) => {
      channels?.follow(later, laterMaps);
      if (!view.explain && laterMaps.length) showValues(later[0], index, laterMaps);
    };
  }
  scroller.scrollTop = isOverview ? overviewScroll : scrolled;
  /** @type {HTMLElement | undefined} */ (scroller.querySelectorAll(".name")[focusedRow])?.focus({
    preventScroll: true,
  });
  channels?.showChoice();
  if (!scrolled && view.channel >= 0) channels?.grid.frame.scrollIntoView({ block: "nearest" });
  canvases.paintVisible();
}

/**
 * Names a run with the user's changes. The second of two pictures is not painted.
 * @param {number} run @param {number} part @returns {Query}
 */
function changedQuery(run, part) {
  const changes = live && (part ? switchesAlone() : view.changes);
  const frame = part ? 0 : frameOf(run);
  return { run, ...(changes ? { changes } : {}), ...(frame ? { frame } : {}) };
}

/**
 * A run as the camera's frame and the user's changes leave it, and the maps that are wanted of it.
 * @param {Run} run @param {number} part @returns {Promise<{run: Run, maps?: Maps}>}
 */
async function changedRun(run, part) {
  const query = changedQuery(run.id, part);
  if (!query.changes && !query.frame) {
    const maps = "layer" in wanted ? await ask("maps", { ...query, ...wanted }) : undefined;
    return { run: { ...run, query }, maps };
  }
  const { maps, layers, ...outcome } = await ask("outcome", { ...query, ...wanted });
  const merged = layers ? run.layers.map((layer, i) => ({ ...layer, ...layers[i] })) : run.layers;
  return {
    run: { ...run, ...outcome, layers: merged, query, before: query.frame ? undefined : run },
    maps,
  };
}

/**
 * Returns false if the view has changed meanwhile.
 * @param {() => boolean} isCurrent
 */
async function loadRuns(isCurrent) {
  const ids = live ? [view.run, view.beside].filter((id, i) => !i || id >= 0) : [0];
  const needsThumbnails = layerIndex() < 0 && !view.explain;
  const found = ids.map((id) => findRun(id, needsThumbnails, runs));
  const loaded = await Promise.all(found).catch((error) => {
    showError(error);
    if (isCurrent() && (view.run || view.beside >= 0))
      update({ run: 0, beside: -1, changes: switchesAlone() });
  });
  if (!loaded || !isCurrent()) return false;
  for (const run of loaded) if (!runs.includes(run)) labelLayers(run.layers);
  runs = loaded;
  const [run] = runs;
  if (view.layer && layerIndex() < 0)
    showError(`There is no layer '${view.layer}' that can be computed`);
  title.textContent = run.model;
  totals.textContent = `${run.format} · ${counted(run.layers.length, "layer")} · ${compact(run.params)} weights · ${compact(run.macs)} multiply-adds`;
  if (live) showChanges(run);
  return true;
}

/** @param {() => boolean} isCurrent False once the view has changed again. */
async function render(isCurrent) {
  if (!live) view.explain = "";
  if (!view.explain) leaveExplanation();
  if (!(await loadRuns(isCurrent))) return;
  const [run] = runs;
  const usual = view.explain ? await usualLayer(run) : -1;
  if (!isCurrent()) return;
  const index = (shownLayer = layerIndex() < 0 ? usual : layerIndex());
  showRibbon(run, index);

  const layer = run.layers[index];
  // Fields and projections lie in the picture, so it must be one that reaches the layer.
  if (live && layer?.inputs.length && !layer.inputs.includes(run.input)) {
    runAgain({ input: run.inputs[layer.inputs[0]] });
    return;
  }
  const isOverview = !layer && !view.explain;
  const slice = view.slice >= 0 ? { slice: view.slice } : undefined;
  if (isOverview) wanted = { thumbnails: thumbnailLayers(run).join() };
  else wanted = layer?.hasValues ? { layer: index, ...slice } : {};
  const [changed, kernels] = await Promise.all([
    Promise.all(runs.map(changedRun)),
    layer?.hasKernels && view.show === "kernels" && !view.explain
      ? ask("kernels", { run: run.id, layer: index })
      : undefined,
  ]).catch((error) => {
    // A change that the model cannot take is not kept.
    if (isCurrent() && error instanceof Refusal && view.changes && !frameOf(run.id)) {
      showError(error);
      undo();
    }
    throw error;
  });
  if (!isCurrent()) return;
  const shown = changed.map((each) => each.run);
  const maps = changed.flatMap((each) => each.maps ?? []);
  const settings = isOverview
    ? [view.search, view.blocks, view.flipped, view.changes, Boolean(shown[0].query.frame)]
    : [Boolean(view.explain), view.show, view.slice, view.sort, view.scale, view.size];
  const look = [view.colours, document.documentElement.dataset.theme, scroller.clientWidth];
  const hasNewValues = valuesChanged(shown.map(({ query }) => query));
  if (layoutChanged(runs.map(({ id }) => id), index, settings, look)) {
    showContent(shown, index, maps, kernels);
  } else if (hasNewValues) {
    takeValues(shown, maps);
    canvases.repaint();
  }
  channels?.showChoice();
  showPatches(run, index);
  if (view.explain) {
    await showSidebar(shown, -1, [], isCurrent);
    await updateExplanation(shown, index, () => canvases.repaint(), isCurrent);
  } else {
    await showSidebar(shown, index, maps, isCurrent);
    if (live && channels && view.at < 0 && !shown[0].query.frame)
      prepareProjections(shown, index, isCurrent);
  }
}

/**
 * While the user looks at the maps, the program does the work that any click on them will need.
 * @param {Run[]} shown @param {number} layer @param {() => boolean} isCurrent
 */
function prepareProjections(shown, layer, isCurrent) {
  setTimeout(async () => {
    for (const { query } of shown) {
      if (!isCurrent()) return;
      // Whatever fails here will fail again on a click, and is shown then.
      await ask("prepare", { ...query, layer, method: view.method }).catch(() => {});
    }
  }, PAUSE_MS);
}

async function refresh() {
  const number = ++renders;
  setTheme(view.theme);
  search.value = view.search;
  document.body.setAttribute("aria-busy", "true");
  await render(() => number === renders).catch((error) => number === renders && showError(error));
  if (number === renders) document.body.setAttribute("aria-busy", "false");
}

const help = listenToKeys([
  {
    keys: ["[", "]"],
    label: "[  ]",
    help: "Previous or next layer",
    act: (key) => stepLayer(key === "[" ? -1 : 1),
  },
  {
    keys: ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"],
    label: "← ↑ ↓ →",
    help: "Choose a layer or a channel",
    act: pressArrow,
  },
  {
    keys: ["Enter"],
    label: "Enter",
    help: "Open the layer, or project the channel's peak",
    act: () => channels?.projectPeak(),
  },
  { keys: ["Escape"], label: "Esc", help: "Go back", act: goBack },
  { keys: ["/"], label: "/", help: "Find a layer", act: () => search.select() },
  {
    keys: ["o"],
    label: "O",
    help: "Lay the channel over the picture",
    act: () => update({ overlay: 1 - view.overlay }),
  },
  {
    keys: ["a"],
    label: "A",
    help: "Show or hide the answer on the picture",
    act: () => update({ answer: 1 - view.answer }),
  },
  { keys: ["f"], label: "F", help: "Find a class to explain", act: () => classSearch.select() },
  { keys: ["x"], label: "X", help: "Switch the channel off or on", act: switchChosen },
  {
    keys: ["p"],
    label: "P",
    help: "Paint over the picture",
    act: () => setPainting(!isPainting()),
  },
  { keys: ["u", "Ctrl+z"], label: "U", help: "Undo the last change", act: undo },
  { keys: ["c"], label: "C", help: "Start or pause the camera", act: toggleCamera },
  {
    keys: ["k"],
    label: "K",
    help: "Kernels or maps",
    act: () => update({ show: view.show === "maps" ? "kernels" : "maps" }),
  },
  { keys: ["t"], label: "T", help: "Light or dark", act: () => update({ theme: otherTheme() }) },
  { keys: ["s"], label: "S", help: "Save this view as a PNG", act: savePicture },
  { keys: ["?"], label: "?", help: "This list", act: showHelp },
]);

/** @returns {void} */
function showHelp() {
  help.showModal();
}

document.body.append(
  html(
    "header",
    { class: "top-bar" },
    html(
      "button",
      {
        class: "brand",
        "aria-label": "All layers",
        click: () => update({ layer: "", explain: "", search: "" }),
      },
      html("span", {}, "cnnscope"),
    ),
    title,
    totals,
    !live && html("span", { class: "chip" }, "report"),
    html(
      "div",
      { class: "line actions" },
      search,
      button("PNG", savePicture, { "aria-label": "Save as PNG", title: "Save this view as a PNG" }),
      button("◐", () => update({ theme: otherTheme() }), {
        "aria-label": "Light or dark",
        title: "Light or dark",
      }),
      button("?", showHelp, { "aria-label": "Keys", title: "Keys" }),
    ),
  ),
  sidebar,
  html("main", {}, ribbon, scroller, patches, changeList, card),
  dropTargets(() => shownLayer),
  help,
);
addEventListener("resize", refresh);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
connectCamera({
  run: () => runs[0],
  query: () => ({ ...changedQuery(view.run, 0), ...wanted }),
  refresh,
});
watchView(refresh);

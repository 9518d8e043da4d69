// Puts the page together, and keeps it in step with the view.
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
import { listenToKeys } from "./keys.js";
import { showLayer } from "./layer.js";
import { LazyCanvases } from "./lazy.js";
import { showOverview } from "./overview.js";
import { ask, findRun, live } from "./protocol.js";
import { ribbon, showRibbon } from "./ribbon.js";
import { showSidebar, sidebar } from "./sidebar.js";
import { saveSnapshot } from "./snapshot.js";
import { matches, shortName } from "./structure.js";
import { dropTargets, runAgain } from "./uploads.js";
import { changeDetector, update, view, watchView } from "./view.js";

/** @typedef {import("./protocol.js").Run} Run */

/** Stepping through layers is quicker than this. */
const PAUSE_MS = 120;

const title = html("h1", { class: "clipped" });
const totals = html("span", { class: "muted clipped grows totals" });
const search = html("input", {
  type: "search",
  placeholder: "Find a layer",
  "aria-label": "Find a layer",
  input: (event) => update({ search: event.target.value, layer: "" }),
  keydown: (event) => event.key === "Enter" && openFirstMatch(),
});
const scroller = html(
  "div",
  { class: "content" },
  html("p", { class: "muted page-head" }, "Running the model…"),
);
const canvases = new LazyCanvases(scroller);
const [contentChanged, pageChanged] = [changeDetector(), changeDetector()];

/** @type {Run[]} */
let runs = [];
/** @type {import("./channels.js").Channels | undefined} */
let channels;
let overviewScroll = 0;
let renders = 0;

function layerIndex() {
  return view.layer ? (runs[0]?.layers.findIndex(({ name }) => name === view.layer) ?? -1) : -1;
}

/** @param {number} step */
function stepLayer(step) {
  const next = runs[0]?.layers[layerIndex() + step];
  if (next) update({ layer: next.name });
}

function openFirstMatch() {
  update({ layer: runs[0]?.layers.find((layer) => matches(layer, view.search))?.name ?? "" });
  search.blur();
}

function goBack() {
  hideError();
  search.blur();
  update(
    view.channel >= 0 || view.gradcam
      ? { channel: -1, at: -1, gradcam: "" }
      : view.layer
        ? { layer: "" }
        : { search: "" },
  );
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
  saveSnapshot(`${title.textContent}-${shortName(view.layer) || "overview"}`, canvases).catch(
    showError,
  );
}

/**
 * @param {number} index
 * @param {import("./protocol.js").Maps[]} maps
 * @param {import("./protocol.js").Kernels} [kernels]
 */
function showContent(index, maps, kernels) {
  const focusedRow = [...scroller.querySelectorAll(".name")].indexOf(
    /** @type {Element} */ (document.activeElement),
  );
  if (scroller.querySelector(".rows")) overviewScroll = scroller.scrollTop;
  const scrolled = pageChanged(index) ? 0 : scroller.scrollTop;
  hideTooltip();
  canvases.clear();
  channels = index < 0 ? undefined : showLayer(scroller, runs, index, maps, kernels, canvases);
  if (index < 0) showOverview(scroller, runs, canvases);
  scroller.scrollTop = index < 0 ? overviewScroll : scrolled;
  /** @type {HTMLElement | undefined} */ (scroller.querySelectorAll(".name")[focusedRow])?.focus({
    preventScroll: true,
  });
  channels?.showChoice();
  if (!scrolled && view.channel >= 0) channels?.grid.frame.scrollIntoView({ block: "nearest" });
  canvases.paintVisible();
}

/** @param {() => boolean} isCurrent False once the view has changed again. */
async function render(isCurrent) {
  const ids = live ? [view.run, view.beside].filter((id, i) => !i || id >= 0) : [0];
  const loaded = await Promise.all(
    ids.map((id) => findRun(id, layerIndex() < 0, runs)),
  ).catch((error) => {
    if (isCurrent() && (view.run || view.beside >= 0)) update({ run: 0, beside: -1 });
    throw error;
  });
  if (!isCurrent()) return;
  runs = loaded;
  const [run] = runs;
  const index = layerIndex();
  if (view.layer && index < 0) showError(`There is no layer '${view.layer}' that can be computed`);
  title.textContent = run.model;
  totals.textContent = `${run.format} · ${counted(run.layers.length, "layer")} · ${compact(run.params)} weights · ${compact(run.macs)} multiply-adds`;
  showRibbon(run, index);

  const layer = run.layers[index];
  // Fields and projections lie in the picture, so it must be one that reaches the layer.
  if (live && layer?.inputs.length && !layer.inputs.includes(run.input)) {
    runAgain({ input: run.inputs[layer.inputs[0]] });
    return;
  }
  const slice = view.slice >= 0 ? { slice: view.slice } : undefined;
  const [maps, kernels] = await Promise.all([
    Promise.all(
      layer?.hasValues ? ids.map((id) => ask("maps", { run: id, layer: index, ...slice })) : [],
    ),
    layer?.hasKernels && view.show === "kernels"
      ? ask("kernels", { run: run.id, layer: index })
      : undefined,
  ]);
  if (!isCurrent()) return;
  const settings = layer
    ? [view.show, view.slice, view.sort, view.scale, view.size]
    : [view.search, view.blocks, view.flipped];
  if (
    contentChanged(
      ids,
      index,
      settings,
      view.colours,
      document.documentElement.dataset.theme,
      scroller.clientWidth,
    )
  ) {
    showContent(index, maps, kernels);
  }
  channels?.showChoice();
  await showSidebar(runs, index, maps, isCurrent);
  if (live && channels && view.at < 0 && !view.gradcam) prepareProjections(index, isCurrent);
}

/**
 * While the user looks at the maps, the program does the work that any click on them will need.
 * @param {number} layer @param {() => boolean} isCurrent
 */
function prepareProjections(layer, isCurrent) {
  setTimeout(async () => {
    for (const { id } of runs) {
      if (!isCurrent()) return;
      // Whatever fails here will fail again on a click, and is shown then.
      await ask("prepare", { run: id, layer, method: view.method }).catch(() => {});
    }
  }, PAUSE_MS);
}

async function refresh() {
  const number = ++renders;
  setTheme(view.theme);
  search.value = view.search;
  document.body.setAttribute("aria-busy", "true");
  await render(() => number === renders).catch(showError);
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
    act: () => update({ overlay: 1 - view.overlay, gradcam: "" }),
  },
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
        click: () => update({ layer: "", search: "" }),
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
  html("main", {}, ribbon, scroller),
  dropTargets(layerIndex),
  help,
);
addEventListener("resize", refresh);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
watchView(refresh);

// Beside the layers: the pictures, what the model makes of them, and the way back to their pixels.
import { attentionFor, setAttention } from "./attention.js";
import { brushButton, isPainting, setPainting } from "./brush.js";
import { cameraButton } from "./camera.js";
import { isOff, toggled } from "./changes.js";
import { channelScale, coordinates, samePlace } from "./channels.js";
import { button, decimal, html, menu, segments, setChildren } from "./dom.js";
import { showPicture } from "./paint.js";
import { pictures, showFrames } from "./pictures.js";
import { predictions, showPredictions } from "./predictions.js";
import { ask, live } from "./protocol.js";
import { chooseFile, runAgain } from "./uploads.js";
import { changeDetector, update, view } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Layer} Layer
 * @typedef {import("./protocol.js").Maps} Maps
 * @typedef {import("./protocol.js").Projection} Projection
 */

const PREPROCESSINGS = ["auto", "unit", "raw", "signed", "caffe", "torch"];

const actions = html("div", { class: "halves inputs" });
const hint = html(
  "p",
  { class: "muted hint attends" },
  "Point at the picture to see its attention.",
);
const unitTools = html("div", { class: "stack" });
const unitPictures = html("div", { class: "stack" });
const unit = html("section", { class: "stack unit", hidden: true }, unitTools, unitPictures);
const settings = html("section", { class: "stack settings" });
export const sidebar = html(
  "aside",
  {},
  html("div", { class: "stack" }, pictures, live && actions, hint),
  html("div", { class: "panels" }, unit, predictions, settings),
);
hint.hidden = true;
const [unitChanged, projectionsChanged, settingsChanged] = [
  changeDetector(),
  changeDetector(),
  changeDetector(),
];

/** @param {Run} run */
function showActions({ preprocess, extents, original, name }) {
  const takesPicture = preprocess !== "none" && extents.length === 2;
  setChildren(
    actions,
    button("Open…", () => chooseFile("run"), { title: "Open another input" }),
    button(
      "Compare…",
      () => chooseFile("beside"),
      { title: "Open a second input beside this one" },
    ),
    takesPicture && cameraButton,
    original && name && brushButton,
  );
  setPainting(isPainting());
}

/** @param {Run} run @param {number[]} reaching The inputs that the layer in view depends on. */
function showSettings(run, reaching) {
  const inputs = run.inputs.filter((_, i) => i === run.input || reaching.includes(i));
  const choices = [...new Set([...PREPROCESSINGS, run.preprocess])];
  const note = (/** @type {string} */ text, warns = false) =>
    html("p", { class: warns ? "notice warning" : "notice" }, text);
  setChildren(
    settings,
    html("h3", {}, "Input"),
    run.inputs.length > 1 &&
      (live
        ? menu("Shown", inputs, run.inputs[run.input], (input) => runAgain({ input }))
        : note(`'${run.inputs[run.input]}' is shown, of ${run.inputs.length} inputs.`)),
    live &&
      run.preprocess !== "none" &&
      menu("Preprocessing", choices, run.preprocess, (preprocess) => runAgain({ preprocess })),
    ...run.notes.map(({ text, warns }) => note(text, warns)),
    run.preprocess === "none" && note("An array is fed as it is."),
    run.batch > 1 && note(`This is the first of a batch of ${run.batch}.`),
  );
}

/** @param {Projection} answer */
function projectionPair({ patch, projection, allZero, value }) {
  const silence = Number(value) === 0 ? "it does not fire here" : "nothing reaches the input";
  const figure = (
    /** @type {import("./protocol.js").Picture} */ picture,
    /** @type {string} */ text,
  ) =>
    html(
      "figure",
      {},
      showPicture(html("canvas"), picture, 140, 140),
      html("figcaption", { class: "muted" }, text),
    );
  return html(
    "div",
    { class: "halves projection" },
    figure(patch, "what it sees"),
    figure(projection, allZero ? silence : `what makes it ${decimal(Number(value))}`),
  );
}

/** @param {Run} run @param {Layer} layer */
function canOverlay(run, layer) {
  return Boolean(layer.covers) && layer.inputs.includes(run.input);
}

/** @param {Run} run @param {number} index */
function showUnitTools(run, index) {
  const layer = run.layers[index];
  const at =
    view.at >= 0 && layer.extents.length
      ? ` at ${coordinates(layer.extents, view.at).join(", ")}`
      : "";
  const action = isOff(index, view.channel) ? "Switch on" : "Switch off";
  setChildren(
    unitTools,
    html(
      "div",
      { class: "line" },
      html("h3", { class: "grows" }, `Channel ${view.channel}${at}`),
      live &&
        button(action, () => update({ changes: toggled(index, view.channel) }), { class: "link" }),
    ),
    html(
      "div",
      { class: "line wraps" },
      live && segments(["guided", "deconvnet"], view.method, (method) => update({ method })),
      canOverlay(run, layer) &&
        button("Overlay", () => update({ overlay: 1 - view.overlay }), {
          "aria-pressed": String(view.overlay === 1),
        }),
    ),
  );
}

/**
 * The slice of a volume that lies as deep as the maps'.
 * @param {Run} run @param {Maps | undefined} maps
 */
function pictureAtDepth(run, maps) {
  if (!live || run.extents.length < 3 || !maps || maps.slices < 2) return run.picture;
  const slices = run.extents.slice(0, -2).reduce((a, b) => a * b);
  return ask("picture", {
    ...run.query,
    slice: Math.floor(((maps.slice + 0.5) / maps.slices) * slices),
  });
}

/**
 * @param {Run[]} runs
 * @param {number} index The layer whose page is open, or -1.
 * @param {Maps[]} maps
 * @param {() => boolean} isCurrent
 */
export async function showSidebar(runs, index, maps, isCurrent) {
  const frames = showFrames(runs);
  const layer = runs[0].layers[index];
  const reaching = layer?.inputs ?? [...runs[0].inputs.keys()];
  if (settingsChanged(runs.map(({ id }) => id), reaching)) {
    showActions(runs[0]);
    showSettings(runs[0], reaching);
  }
  showPredictions(runs);
  const chosen = maps.length > 0 && view.channel >= 0;
  const overlaid = chosen && view.overlay === 1 && canOverlay(runs[0], layer);
  const slices = await Promise.all(runs.map((run, i) => pictureAtDepth(run, maps[i])));
  if (!isCurrent()) return;
  frames.forEach((frame, i) => {
    const tiles = overlaid ? maps[i].tiles : undefined;
    const tile = tiles?.channels.indexOf(view.channel) ?? -1;
    frame.showPicture(slices[i]);
    // A mask is that of a volume's middle slice.
    frame.showAnswer(view.answer === 1 && !overlaid && slices[i] === runs[i].picture);
    const scale = tile >= 0 ? channelScale(index, [maps[i]], tile) : undefined;
    frame.showOverlay(tiles, tile, runs[i].layers[index]?.covers, scale);
  });
  unit.hidden = !chosen;
  if (unitChanged(index, view.channel, view.at, view.method, view.overlay, view.changes) && chosen)
    showUnitTools(runs[0], index);

  const queries = (live && chosen && view.at >= 0 ? runs : []).map((run) => ({
    ...run.query,
    layer: index,
    channel: view.channel,
    position: samePlace(layer, run.layers[index], view.at),
    method: view.method,
  }));
  const projections = await Promise.all(queries.map((query) => ask("projection", query)));
  if (!isCurrent()) return;
  if (projectionsChanged(queries)) setChildren(unitPictures, ...projections.map(projectionPair));
  frames.forEach((frame, i) => {
    frame.pinned = projections[i]?.field;
    frame.showField();
  });
  const attending = view.explain || !runs[0].name ? -1 : attentionFor(runs[0], index);
  hint.hidden = attending < 0;
  setAttention(attending);
}

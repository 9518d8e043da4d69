// Beside the layers: the pictures, what the model makes of them, and the way back to their pixels.
import { coordinates, samePlace } from "./channels.js";
import { button, decimal, html, menu, segments, setChildren } from "./dom.js";
import { showPicture } from "./paint.js";
import { pictures, showFrames } from "./pictures.js";
import { ask, live } from "./protocol.js";
import { shortName } from "./structure.js";
import { chooseFile, runAgain } from "./uploads.js";
import { changeDetector, update, view } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Layer} Layer
 * @typedef {import("./protocol.js").Maps} Maps
 * @typedef {import("./protocol.js").Projection} Projection
 */

const PREPROCESSINGS = ["auto", "unit", "raw", "signed", "caffe", "torch"];

const unit = html("section", { class: "stack unit", hidden: true });
const predictions = html("section", { class: "stack predictions" });
const settings = html("section", { class: "stack settings" });
const caption = html("p", { class: "muted overlay-caption", hidden: true });
export const sidebar = html(
  "aside",
  {},
  html("div", { class: "stack" }, pictures, caption),
  html("div", { class: "panels" }, unit, predictions, settings),
);
const [unitChanged, predictionsChanged, settingsChanged] = [
  changeDetector(),
  changeDetector(),
  changeDetector(),
];

/** @param {Run} run @param {number} part */
function predictionList(run, part) {
  return html(
    "div",
    { class: part ? "classes second" : "classes" },
    ...run.predictions.map(({ layer, index, name, probability }) => {
      const key = `${layer}:${index}`;
      return html(
        "button",
        {
          class: "line prediction",
          style: `--share: ${100 * probability}%`,
          "aria-pressed": String(key === view.gradcam),
          title: layer < 0 ? name : `${name}, from ${run.layers[layer].name}`,
          disabled: !live,
          click: () => update({ gradcam: key === view.gradcam ? "" : key }),
        },
        html("span", { class: "clipped grows" }, name),
        `${(100 * probability).toFixed(1)}%`,
      );
    }),
  );
}

/** @param {Run[]} runs */
function showPredictions(runs) {
  predictions.hidden = !runs[0].predictions.length || !runs[0].name;
  setChildren(
    predictions,
    html(
      "div",
      { class: "line" },
      html("h3", { class: "grows" }, "Predictions"),
      live && html("span", { class: "muted hint" }, "click for Grad-CAM"),
    ),
    html("div", { class: "halves" }, ...runs.map(predictionList)),
  );
}

/** @param {Run} run @param {number[]} reaching The inputs that the layer in view depends on. */
function showSettings(run, reaching) {
  const inputs = run.inputs.filter((_, i) => i === run.input || reaching.includes(i));
  const choices = [...new Set([...PREPROCESSINGS, run.preprocess])];
  const note = (/** @type {string} */ text) =>
    html("p", { class: run.guessed ? "notice warning" : "notice" }, text);
  setChildren(
    settings,
    html("h3", {}, "Input"),
    run.inputs.length > 1 &&
      (live
        ? menu("Shown", inputs, run.inputs[run.input], (input) => runAgain({ input }))
        : note(`'${run.inputs[run.input]}' is shown, of ${run.inputs.length} inputs.`)),
    live &&
      html(
        "div",
        { class: "halves" },
        button(run.preprocess === "none" ? "Open a file…" : "Open a picture…", () =>
          chooseFile("run"),
        ),
        button("Compare with…", () => chooseFile("beside")),
      ),
    live &&
      run.preprocess !== "none" &&
      menu("Preprocessing", choices, run.preprocess, (preprocess) => runAgain({ preprocess })),
    ...run.notes.map(note),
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
    figure(
      projection,
      allZero ? silence : `what makes it ${decimal(Number(value))}`,
    ),
  );
}

/** @param {Run} run @param {Layer} layer */
function canOverlay(run, layer) {
  return Boolean(layer.covers) && layer.inputs.includes(run.input);
}

/** @param {Run} run @param {Layer} layer @param {Projection[]} projections */
function showUnit(run, layer, projections) {
  const at =
    view.at >= 0 && layer.extents.length
      ? ` at ${coordinates(layer.extents, view.at).join(", ")}`
      : "";
  setChildren(
    unit,
    html("h3", {}, `Channel ${view.channel}${at}`),
    html(
      "div",
      { class: "line wraps" },
      live && segments(["guided", "deconvnet"], view.method, (method) => update({ method })),
      canOverlay(run, layer) &&
        button("Overlay", () => update({ overlay: 1 - view.overlay, gradcam: "" }), {
          "aria-pressed": String(view.overlay === 1),
        }),
    ),
    ...projections.map(projectionPair),
  );
}

/**
 * The slice of a volume that lies as deep as the maps'.
 * @param {Run} run @param {Maps | undefined} maps
 */
function pictureAtDepth(run, maps) {
  if (!live || run.extents.length < 3 || !maps || maps.slices < 2 || view.gradcam)
    return run.picture;
  const slices = run.extents.slice(0, -2).reduce((a, b) => a * b);
  return ask("picture", {
    run: run.id,
    slice: Math.floor(((maps.slice + 0.5) / maps.slices) * slices),
  });
}

/**
 * @param {Run[]} runs
 * @param {number} index -1 in the overview.
 * @param {Maps[]} maps
 * @param {() => boolean} isCurrent
 */
export async function showSidebar(runs, index, maps, isCurrent) {
  const frames = showFrames(runs);
  const ids = runs.map(({ id }) => id);
  if (predictionsChanged(ids, view.gradcam)) showPredictions(runs);
  const layer = runs[0].layers[index];
  const reaching = layer?.inputs ?? [...runs[0].inputs.keys()];
  if (settingsChanged(ids, reaching)) showSettings(runs[0], reaching);

  const chosen = maps.length > 0 && view.channel >= 0;
  const [scores, classIndex] = view.gradcam.split(":");
  const [projections, classMaps, slices] = await Promise.all([
    Promise.all(
      live && chosen && view.at >= 0
        ? runs.map((run) =>
            ask("projection", {
              run: run.id,
              layer: index,
              channel: view.channel,
              position: samePlace(layer, run.layers[index], view.at),
              method: view.method,
            }),
          )
        : [],
    ),
    Promise.all(
      live && view.gradcam
        ? ids.map((run) => ask("gradcam", { run, layer: scores, class: classIndex }))
        : [],
    ),
    Promise.all(runs.map((run, i) => pictureAtDepth(run, maps[i]))),
  ]);
  if (!isCurrent()) return;

  const overlaid = chosen && view.overlay === 1 && canOverlay(runs[0], layer);
  frames.forEach((frame, i) => {
    const tiles = classMaps[i]?.tiles ?? (overlaid ? maps[i].tiles : undefined);
    frame.showPicture(slices[i]);
    frame.showOverlay(
      tiles,
      classMaps[i] ? 0 : (tiles?.channels.indexOf(view.channel) ?? -1),
      (classMaps[i] ?? runs[i].layers[index])?.covers,
    );
    frame.pinned = classMaps[i] ? undefined : projections[i]?.field;
    frame.showField();
  });
  const [classMap] = classMaps;
  caption.textContent = classMap
    ? `${classMap.method} at ${shortName(classMap.layer)}${classMap.allZero ? ": all zero" : ""}`
    : "";
  caption.hidden = !classMap;
  unit.hidden = !chosen;
  if (unitChanged(ids, index, view.channel, view.at, view.method, view.overlay) && chosen)
    showUnit(runs[0], layer, projections);
}

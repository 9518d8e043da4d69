// New inputs: chosen, dropped or pasted, or the same ones under other preprocessing.
import { switchesAlone } from "./changes.js";
import { hideError, html, showError } from "./dom.js";
import { live, openRun } from "./protocol.js";
import { withoutBox } from "./targets.js";
import { update, view } from "./view.js";

/** @typedef {"run" | "beside"} Place */

/** The number of the layer whose page is open, which a new run computes first; or -1. */
let openLayer = () => -1;

/** @param {import("./protocol.js").Query} query @param {File} [file] */
async function newRun(query, file) {
  const layer = openLayer();
  return (await openRun(layer < 0 ? query : { ...query, layer }, file)).id;
}

/**
 * Returns whether it succeeded.
 * @param {() => Promise<Partial<import("./view.js").View>>} work
 */
async function whileBusy(work) {
  hideError();
  document.body.classList.add("busy");
  const change = await work().catch(showError);
  if (change) update(change);
  document.body.classList.remove("busy");
  return Boolean(change);
}

/**
 * Two files at once are compared. Paint and a chosen box belong to the first picture, and go with it.
 * @param {File[]} files @param {Place} place @param {boolean} [isSameScene] Keeps them.
 */
export async function openFiles(files, place, isSameScene = false) {
  const open = (/** @type {File} */ file) =>
    newRun({ run: view.run, beside: view.beside, name: file.name }, file);
  if (!files.length) return false;
  return whileBusy(async () => {
    const opened =
      files.length > 1
        ? { run: await open(files[0]), beside: await open(files[1]) }
        : { [place]: await open(files[0]) };
    const keeps = isSameScene || !("run" in opened);
    return {
      ...opened,
      ...(keeps ? {} : { at: -1, changes: switchesAlone(), explain: withoutBox(view.explain) }),
    };
  });
}

/** @param {{preprocess: string} | {input: string}} change */
export function runAgain(change) {
  const again = async (/** @type {number} */ run, /** @type {number} */ beside) =>
    run < 0 ? run : newRun({ run, beside, ...change });
  whileBusy(async () => ({
    run: await again(view.run, view.beside),
    beside: await again(view.beside, view.run),
  }));
}

/** @param {Place} place */
export function chooseFile(place) {
  const input = html("input", { type: "file", accept: "image/*,.heic,.ppm,.pgm,.nii,.gz,.npy" });
  input.addEventListener("change", () => openFiles([...(input.files ?? [])], place));
  input.click();
}

/**
 * Listens for files all over the page, and returns the targets that appear during a drag.
 * @param {typeof openLayer} layerIndex
 */
export function dropTargets(layerIndex) {
  openLayer = layerIndex;
  const target = (/** @type {Place} */ place, /** @type {string} */ text) =>
    html("div", { "data-place": place }, text);
  const targets = html(
    "div",
    { class: "drop-targets", hidden: true },
    target("run", "Drop to open"),
    target("beside", "Drop to compare"),
  );
  addEventListener("dragover", (event) => {
    event.preventDefault();
    targets.hidden = !live || !event.dataTransfer?.types.includes("Files");
    for (const each of targets.children) each.classList.toggle("under", each === event.target);
  });
  targets.addEventListener("dragleave", (event) => {
    targets.hidden = !event.relatedTarget;
  });
  addEventListener("drop", (event) => {
    event.preventDefault();
    targets.hidden = true;
    openFiles(
      [...(event.dataTransfer?.files ?? [])],
      event.target === targets.lastChild ? "beside" : "run",
    );
  });
  document.addEventListener("paste", (event) =>
    openFiles([...(event.clipboardData?.files ?? [])], "run"),
  );
  return targets;
}

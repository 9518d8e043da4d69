// The chosen channel's best patches, from a scan of a data set.
import { button, counted, decimal, html, setChildren } from "./dom.js";
import { showPicture } from "./paint.js";
import { live, SlowQuestion } from "./protocol.js";
import { changeDetector, update, view } from "./view.js";

/** @typedef {import("./protocol.js").Run} Run */

export const patches = html("section", { class: "stack patches", hidden: true });
const question = new SlowQuestion("patches");
const choiceChanged = changeDetector();

/** @param {import("./protocol.js").Patches["patches"][number]} hit */
function patchFigure({ name, value, patch, projection }) {
  return html(
    "figure",
    { title: name },
    showPicture(html("canvas"), patch, 0, 0),
    showPicture(html("canvas"), projection, 0, 0),
    html(
      "figcaption",
      { class: "line muted" },
      html("span", { class: "clipped grows" }, name),
      decimal(value),
    ),
  );
}

/**
 * A scan keeps only some layers, usually the activations.
 * @param {Run} run @param {number} index
 */
function notScanned({ layers }, index) {
  const scanned = layers.filter(({ isScanned }) => isScanned);
  const nearest = scanned.find((layer) => layers.indexOf(layer) > index) ?? scanned.pop();
  return html(
    "p",
    { class: "muted" },
    "The scan does not hold this layer. ",
    nearest &&
      button(`Open ${nearest.label}`, () => update({ layer: nearest.name }), { class: "link" }),
  );
}

/** @param {Run} run @param {number} index -1 where no layer is in view. */
export function showPatches(run, index) {
  const { channel, method } = view;
  patches.hidden = !live || !run.hasScan || index < 0 || channel < 0;
  if (!choiceChanged(patches.hidden, index, channel, method)) return;
  question.stop();
  if (patches.hidden) return;
  const title = html("h3", {}, `Best patches of channel ${channel}`);
  const say = (/** @type {string} */ text) =>
    setChildren(patches, title, html("p", { class: "muted" }, text));
  patches.classList.toggle("full", Boolean(run.layers[index].isScanned));
  if (!run.layers[index].isScanned) return setChildren(patches, title, notScanned(run, index));
  say("Reading the pictures…");
  question.ask({ run: 0, layer: index, channel, method }).then(
    (answer) => {
      if (!title.isConnected) return;
      title.append(` in ${counted(answer.pictures, "picture")}, with their ${method} projections`);
      if (!answer.patches.length) say("It fires on none of them.");
      else
        setChildren(
          patches,
          title,
          html("div", { class: "hits" }, ...answer.patches.map(patchFigure)),
        );
    },
    (error) => title.isConnected && say(error.message),
  );
  return undefined;
}

// What the user has changed: channels that are switched off, and paint over the picture.
import { button, counted, html, setChildren } from "./dom.js";
import { changeDetector, update, view } from "./view.js";

/** @typedef {import("./protocol.js").Run} Run */

/** In order. Each is "layer:channel", or a stroke of boxes "x0,y0,x1,y1" with spaces between. */
function listed() {
  return view.changes.split(";").filter(Boolean);
}

/** @param {string[]} changes */
function setChanges(changes) {
  update({ changes: changes.join(";") });
}

/** @param {string} change */
function isSwitch(change) {
  return change.includes(":");
}

/** Paint belongs to one picture, and only these carry over to another. */
export function switchesAlone() {
  return listed().filter(isSwitch).join(";");
}

export function paintAlone() {
  return listed()
    .filter((change) => !isSwitch(change))
    .join(";");
}

/** @param {number} layer @param {number} channel */
export function isOff(layer, channel) {
  return listed().includes(`${layer}:${channel}`);
}

/**
 * The changes after a channel is switched off, or on again.
 * @param {number} layer @param {number} channel
 */
export function toggled(layer, channel) {
  const own = `${layer}:${channel}`;
  const others = listed().filter((change) => change !== own);
  return (isOff(layer, channel) ? others : [...others, own]).join(";");
}

/** @param {number[][]} boxes In the pixels of the user's picture. */
export function addStroke(boxes) {
  setChanges([...listed(), boxes.join(" ")]);
}

export function undo() {
  setChanges(listed().slice(0, -1));
}

/** @param {Run} run @param {string} change */
function inWords({ layers }, change) {
  const [layer, channel] = change.split(":");
  if (isSwitch(change)) return `Channel ${channel} off in ${layers[Number(layer)]?.label}`;
  const corners = change.split(" ").map((box) => box.split(",").map(Number));
  const [x0, y0, x1, y1] = [0, 1, 2, 3].map((i) =>
    (i < 2 ? Math.min : Math.max)(...corners.map((box) => box[i])),
  );
  return `Paint from ${x0}, ${y0} to ${x1}, ${y1}`;
}

export const changeList = html("section", { class: "line changes", hidden: true });
const listChanged = changeDetector();

/** @param {Run} run */
export function showChanges(run) {
  if (!listChanged(view.changes)) return;
  const changes = listed();
  const rows = changes.map((change, i) => {
    const text = inWords(run, change);
    return html(
      "li",
      { class: "line" },
      html("span", {}, text),
      html(
        "button",
        {
          "aria-label": `Undo: ${text}`,
          click: () => setChanges(changes.filter((_, other) => other !== i)),
        },
        "✕",
      ),
    );
  });
  changeList.hidden = !changes.length;
  setChildren(
    changeList,
    html("h3", {}, counted(changes.length, "change")),
    html("ol", { class: "line grows", reversed: true }, ...rows.reverse()),
    button("Undo", undo),
    button("Undo all", () => setChanges([])),
  );
}

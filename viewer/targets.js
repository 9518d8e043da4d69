// What can be explained, as the address names it: "scores:class", with ":x0,y0,x1,y1" for a box.
// -1 stands for the main output, and for no class.
import { update, view } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Prediction} Prediction
 */

/** @param {{layer: number, index: number, box?: number[]}} prediction */
export function targetOf({ layer, index, box }) {
  return [layer, index, ...(box ? [box.map(Math.round)] : [])].join(":");
}

/**
 * A box lies in one picture. In another, its class's best box is explained.
 * @param {string} target
 */
export function withoutBox(target) {
  return target.split(":").slice(0, 2).join(":");
}

/** @param {string} target @returns {import("./protocol.js").Query} */
export function targetQuery(target) {
  const [scores, index, box] = target.split(":");
  return {
    ...(scores === "-1" ? {} : { scores }),
    ...(index === "-1" ? {} : { class: index }),
    ...(box ? { box } : {}),
  };
}

/**
 * Opens the explanation's page. The layer that suits one box may not reach another.
 * @param {string} target
 */
export function explain(target) {
  update(
    { explain: target, layer: view.explain && target === withoutBox(target) ? view.layer : "" },
  );
}

/** @param {Run} run @param {number} index */
export function className({ classes }, index) {
  return classes.labels[index] || `class ${index}`;
}

/**
 * A box's score is no probability, and is not written as one.
 * @param {Prediction} prediction
 */
export function chanceText({ probability, box }) {
  return box ? probability.toFixed(2) : `${(100 * probability).toFixed(1)}%`;
}

/**
 * A mask's class 0 is usually the background, and is left clear.
 * @param {Prediction} prediction
 */
export function isClear({ index, box }) {
  return index === 0 && !box;
}

// While the camera runs, a scale only ever widens, so that a colour keeps its meaning.

/** @typedef {import("./paint.js").Range} Range */

/** @type {Map<string, Range> | undefined} */
let held;

/** @param {boolean} holds Each call starts afresh. */
export function holdScales(holds) {
  held = holds ? new Map() : undefined;
}

/** @param {string} key Names the scale. @param {Range} range @returns {Range} */
export function steady(key, range) {
  const [low, high] = held?.get(key) ?? range;
  /** @type {Range} */
  const widest = [Math.min(low, range[0]), Math.max(high, range[1])];
  held?.set(key, widest);
  return widest;
}

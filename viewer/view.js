// What is being looked at. The address holds all of it, so a view can be reloaded or gone back to.

const DEFAULTS = {
  run: 0,
  /** The run that is compared with it. */
  beside: -1,
  /** Empty for the overview. */
  layer: "",
  show: "maps",
  channel: -1,
  /** The position that is projected, row-major over the whole layer. */
  at: -1,
  slice: -1,
  /** Empty for the order that suits the layer. */
  sort: "",
  scale: "channel",
  colours: "viridis",
  size: 96,
  overlay: 0,
  /** Whether the model's answer is drawn on the picture. */
  answer: 1,
  /** Of projections. */
  method: "guided",
  /** What is explained, as targets.js names it, and by which method. `layer` is then its layer. */
  explain: "",
  by: "auto",
  /** As changes.js writes them. */
  changes: "",
  search: "",
  /** "open" or "shut" for all blocks; empty folds as many as keep the overview short. */
  blocks: "",
  /** The blocks that are the other way. */
  flipped: "",
  theme: "",
};

/** @typedef {typeof DEFAULTS} View */

/** A page inside a notebook has no address of its own. */
const hasAddress = location.protocol !== "about:";
export const view = { ...DEFAULTS };
let changed = () => {};
let addressTimer = 0;

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  Object.assign(
    view,
    Object.fromEntries(
      Object.entries(DEFAULTS).map(([key, usual]) => {
        const text = given.get(key) ?? String(usual);
        return [
          key,
          typeof usual === "string" ? text : /^-?\d{1,15}$/.test(text) ? Number(text) : usual,
        ];
      }),
    ),
  );
}

function address() {
  const unusual = Object.entries(view).filter(
    ([key, value]) => value !== DEFAULTS[/** @type {keyof View} */ (key)],
  );
  const search = new URLSearchParams(unusual.map(([key, value]) => [key, String(value)]));
  return `#${String(search).replace(/%(2C|3A|3B)/g, decodeURIComponent)}`;
}

/** @param {Partial<View>} change */
export function update(change) {
  const differs = (/** @type {keyof View} */ key) => key in change && change[key] !== view[key];
  const leaves = differs("layer") || differs("explain");
  const isStep = leaves || differs("changes");
  Object.assign(view, leaves ? { channel: -1, at: -1, slice: -1 } : {}, change);
  if (hasAddress) {
    // Browsers limit how often the address may change, and a slider would pass that. Waiting also
    // keeps the browser from competing with the model for the processor.
    clearTimeout(addressTimer);
    if (isStep) history.pushState(null, "", address());
    else addressTimer = setTimeout(() => history.replaceState(null, "", address()), 200);
  }
  changed();
}

/**
 * Calls `listener` now, and after every change.
 * @param {() => void} listener
 */
export function watchView(listener) {
  changed = listener;
  addEventListener("popstate", () => {
    clearTimeout(addressTimer);
    readAddress();
    changed();
  });
  readAddress();
  changed();
}

/** Makes a test of whether its arguments differ from those of the call before. */
export function changeDetector() {
  let last = "";
  return (/** @type {unknown[]} */ ...values) => last !== (last = JSON.stringify(values));
}

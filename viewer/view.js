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
  sort: "index",
  scale: "channel",
  colours: "viridis",
  size: 96,
  overlay: 0,
  method: "guided",
  /** The prediction whose Grad-CAM is shown, as "layer:class". */
  gradcam: "",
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
  return `#${new URLSearchParams(unusual.map(([key, value]) => [key, String(value)]))}`;
}

/** @param {Partial<View>} change */
export function update(change) {
  const leaves = change.layer !== undefined && change.layer !== view.layer;
  Object.assign(view, leaves ? { channel: -1, at: -1, slice: -1 } : {}, change);
  if (hasAddress) {
    // Browsers limit how often the address may change, and a slider would pass that. Waiting also
    // keeps the browser from competing with the model for the processor.
    clearTimeout(addressTimer);
    if (leaves) history.pushState(null, "", address());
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

// The shape of a network: its blocks, its resolutions and the lanes that its skips run in.

/**
 * @typedef {import("./protocol.js").Layer} Layer
 * @typedef {{id: number, prefix: string, first: number, last: number, parts: (Block | number)[]}} Block
 * @typedef {{from: number, to: number[], lane: number}} Skip
 */

/**
 * Gives each layer the name that people know: its module's path, with its operator where that
 * alone would name several. TensorFlow Lite joins the names of fused operators, and the first of
 * those will do.
 * @param {Layer[]} layers
 */
export function labelLayers(layers) {
  /** @type {Map<string, number>} */
  const members = new Map();
  for (const { module, isMinor } of layers) {
    for (const path of isMinor ? [] : [...prefixesOf(module), `${module}.`])
      members.set(path, (members.get(path) ?? 0) + 1);
  }
  const starts = layers.map(({ name }) => name.split(";")[0]);
  for (const [i, layer] of layers.entries()) {
    const { module, isMinor } = layer;
    const isShort = /^[\w/.;-]+$/.test(layer.name) && starts.indexOf(starts[i]) === i;
    const name = isShort ? starts[i] || layer.name : layer.name;
    const isAlone = !isMinor && members.get(`${module}.`) === 1;
    // A .pt2 file's names are module paths already.
    const isPath = name.startsWith(module) || module.startsWith(`${name}.`);
    if (isPath) layer.label = shortName(name);
    else layer.label = isAlone ? module : `${module}/${shortName(name).split("/").pop()}`;
  }
}

/**
 * The starts of a name that end in a slash or a dot.
 * @param {string} name
 */
function prefixesOf(name) {
  return [...name.matchAll(/[^/.][/.]/g)].map(({ index = 0 }) => name.slice(0, index + 2));
}

/**
 * The blocks that a label puts its layer in, outermost first, each as the start of that label. A
 * numbered module stays with its container's name.
 * @param {Layer} layer @param {string} label
 */
function blockPath({ module }, label) {
  const folders = prefixesOf(label).filter(
    (prefix) => prefix.endsWith("/") || (module && !/\d/.test(label[prefix.length] ?? "")),
  );
  const stem = /^.*?(?:block|stage)_?\d+[a-z]?_(?=[^/]*$)/i.exec(label);
  // A module's own operators follow a slash, and its children a dot.
  return [...folders, ...(stem ?? [])].map((prefix) => prefix.slice(0, -1));
}

/**
 * A label without the start that an enclosing block shows.
 * @param {string} label @param {string} prefix
 */
export function labelWithin(label, prefix) {
  return prefix && label.startsWith(prefix) && /^[/.]./.test(label.slice(prefix.length))
    ? label.slice(prefix.length + 1)
    : label;
}

/**
 * For names that say nothing: a block runs from where paths part to where they have all met.
 * @param {Layer[]} layers
 */
function pathsFromSkips(layers) {
  const lastReader = layers.map((_, i) => i);
  layers.forEach(({ sources }, i) =>
    sources.forEach((source) => source >= 0 && (lastReader[source] = i)),
  );
  let count = 0;
  let end = -1;
  return layers.map((_, i) => {
    const path = i <= end ? [`block ${count}`] : [];
    // A skip over most of the network, as in a U-Net, would make one block of it.
    if (lastReader[i] > Math.max(end, i + 1) && lastReader[i] - i < layers.length / 3) {
      if (i >= end) ++count;
      end = lastReader[i];
    }
    return path;
  });
}

/**
 * Runs of layers, as a tree.
 * @param {Layer[]} layers @returns {(Block | number)[]}
 */
export function findBlocks(layers) {
  let id = 0;
  /**
   * @param {string[][]} paths
   * @param {number} first
   * @param {number} last
   * @param {number} depth
   * @returns {(Block | number)[]}
   */
  function split(paths, first, last, depth) {
    const parts = [];
    for (let begin = first, end = first; begin <= last; begin = ++end) {
      const prefix = paths[begin][depth];
      while (prefix && end < last && paths[end + 1][depth] === prefix) ++end;
      const inside = end > begin ? split(paths, begin, end, depth + 1) : [begin];
      parts.push(
        inside.length === 1
          ? inside[0]
          : { id: id++, prefix, first: begin, last: end, parts: inside },
      );
    }
    return parts;
  }
  const paths = layers.map((layer) => blockPath(layer, layer.label));
  // The result of a module or an ONNX function follows its layers, and belongs with them.
  layers.forEach(({ label }, i) => {
    const depth = paths[i - 1]?.indexOf(label) ?? -1;
    if (depth >= 0) paths[i] = paths[i - 1].slice(0, depth + 1);
  });
  const named = split(paths, 0, layers.length - 1, 0);
  return id ? named : split(pathsFromSkips(layers), 0, layers.length - 1, 0);
}

/**
 * One lane for each row that is read by any but the next. Short skips get the inner lanes.
 * @param {[number, number][]} edges @returns {Skip[]}
 */
export function findSkips(edges) {
  /** @type {Map<number, Skip>} */
  const bySource = new Map();
  for (const [from, to] of edges) {
    if (to > from + 1)
      bySource.set(from, { from, to: [...(bySource.get(from)?.to ?? []), to], lane: 0 });
  }
  const end = (/** @type {Skip} */ skip) => Math.max(...skip.to);
  const skips = [...bySource.values()].sort((a, b) => end(a) - a.from - (end(b) - b.from));
  /** @type {Skip[][]} */
  const lanes = [];
  for (const skip of skips) {
    while (lanes[skip.lane]?.some((other) => other.from < end(skip) && skip.from < end(other)))
      ++skip.lane;
    lanes[skip.lane] = [...(lanes[skip.lane] ?? []), skip];
  }
  return skips;
}

/**
 * The longest side of its maps.
 * @param {{extents: number[]}} layer
 */
export function sideOf({ extents }) {
  return Math.max(1, ...extents);
}

/** @param {{extents: number[]}} layer */
export function isVector(layer) {
  return sideOf(layer) === 1;
}

/**
 * How many times the input's side is halved in a layer. A generator has only its output to go by.
 * @param {Layer} layer @param {import("./protocol.js").Run} run
 */
export function halvings(layer, run) {
  const full = isVector(run) ? run.layers[run.layers.length - 1] : run;
  return Math.log2(sideOf(full) / sideOf(layer));
}

/**
 * One colour for each halving.
 * @param {Layer} layer @param {import("./protocol.js").Run} run
 */
export function resolutionColour(layer, run) {
  if (isVector(layer)) return "var(--faint)";
  return `hsl(${(268 - 44 * Math.round(halvings(layer, run))) % 360} 62% 54%)`;
}

/**
 * "56×56 × 64"
 * @param {{extents: number[], channels: number}} layer
 */
export function shapeText({ extents, channels }) {
  return extents.length ? `${extents.join("×")} × ${channels}` : String(channels);
}

/**
 * Without what exporters put around every name.
 * @param {string} name
 */
export function shortName(name) {
  return name.replace(/^\/(.+?)(_output_0)?$/, "$1");
}

/**
 * A label without the blocks that it shares with another layer's.
 * @param {Layer} layer @param {Layer} other
 */
export function labelBeside(layer, other) {
  const shared = blockPath(other, other.label).filter(
    (prefix) => labelWithin(layer.label, prefix) !== layer.label,
  );
  return labelWithin(layer.label, shared.pop() ?? "");
}

/** @param {{name: string, type: string, module?: string}} layer @param {string} search */
export function matches({ name, type, module = "" }, search) {
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => `${name} ${type} ${module}`.toLowerCase().includes(word));
}

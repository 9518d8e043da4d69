// The shape of a network: its blocks, its resolutions and the lanes that its skips run in.

/**
 * @typedef {import("./protocol.js").Layer} Layer
 * @typedef {{id: number, name: string, first: number, last: number, parts: (Block | number)[]}} Block
 * @typedef {{from: number, to: number[], lane: number}} Skip
 */

/**
 * The blocks that a name puts its layer in, outermost first.
 * @param {string} name
 */
function blockPath(name) {
  const folders = name.split("/").filter(Boolean);
  const stem = /^(.*?(?:block|stage)_?\d+[a-z]?)_/i.exec(folders.pop() ?? "");
  return stem ? [...folders, stem[1]] : folders;
}

/**
 * A layer's name with its module's path as folders, unless it has folders of its own.
 * @param {Layer} layer
 */
export function pathOf({ name, module }) {
  if (!module || name.includes("/")) return name;
  return module.replace(/\.(?!\d)/g, "/");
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
      const name = paths[begin][depth];
      while (name && end < last && paths[end + 1][depth] === name) ++end;
      const inside = end > begin ? split(paths, begin, end, depth + 1) : [begin];
      parts.push(
        inside.length === 1
          ? inside[0]
          : { id: id++, name, first: begin, last: end, parts: inside },
      );
    }
    return parts;
  }
  const paths = layers.map((layer) => blockPath(pathOf(layer)));
  // The result of an ONNX function follows its layers, and belongs with them.
  layers.forEach(({ name }, i) => {
    if (layers[i - 1]?.name.startsWith(`${name}/`)) paths[i] = name.split("/").filter(Boolean);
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
 * The short name, without the folders up to the last of these.
 * @param {string} name @param {string[]} folders
 */
export function nameWithin(name, folders) {
  const parts = shortName(name).split("/");
  const known = parts.slice(0, -1).map((part) => folders.includes(part));
  return parts.slice(known.lastIndexOf(true) + 1).join("/") || name;
}

/** @param {{name: string, type: string, module?: string}} layer @param {string} search */
export function matches({ name, type, module = "" }, search) {
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => `${name} ${type} ${module}`.toLowerCase().includes(word));
}

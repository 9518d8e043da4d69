// What src/features/scan/page.cpp wrote, as layers, channels and hits.
import { pageData } from "./dom.js";

/** @typedef {[number, number]} Pair */
/** @typedef {{layer: string, text: string, channels: number[], originals: number[]}} Place */
/** @typedef {{file: string} | null} Figure */
/** @typedef {{kind: string, text: string, places: Place[], advice: string[], figure?: Figure}} Finding */
/**
 * @typedef {object} Answers
 * @property {string} file
 * @property {string} headline Empty where there is no accuracy.
 * @property {string} matching
 * @property {string[]} notes
 * @property {string[]} columns The confusion matrix's classes. The first are its rows too.
 * @property {number[]} sizes Each row's pictures.
 * @property {[number, number, number][]} cells Row, column and count.
 * @property {[string, string, string, number][]} mistakes Name, address, answer and probability.
 * @property {Figure} mistakesFigure
 * @property {Figure} classesFigure
 */
/**
 * @typedef {object} Sheet
 * @property {string} file
 * @property {Pair} size
 * @property {Pair} tile
 * @property {number} across Tiles in a row of one channel's block.
 * @property {number} gap
 * @property {number} projections How far to the right of the patches they are, or 0.
 * @property {number[]} channels
 * @property {Pair[]} corners
 */
/**
 * The strings after `sheets` are typed arrays in base64.
 * @typedef {{name: string, type: string, extents: number[], field: Pair, count: number,
 *   sheets: Sheet[], statistics: string, bestClasses: string, bestMeans: string, values: string,
 *   pictures: string, places: string, boxes: string}} Layer
 */
/**
 * @type {{model: string, folder: string, way: string, scanned: number, waiting: number, size: Pair,
 *   fit: "stretch" | "crop" | "letterbox", scaled: Pair,
 *   preprocessing: string, method: string, top: number, classesShown: number, classes: string[],
 *   unreadable: string[], findings: Finding[], layers: Layer[], changes: string, answers: Answers | null,
 *   pictures: [string, string][]}}
 */
export const scan = pageData();
const FITS = { stretch: "fill", crop: "cover", letterbox: "contain" };

/**
 * A box of a picture, as top, left, height and width, where the whole picture is `size`. A
 * picture of the data set has a `fit`, by which it is scaled to `scaled` around its centre.
 * @typedef {{address: string, size: Pair, box: number[], fit?: string, scaled?: Pair}} Crop
 */
/** @typedef {{value: number, name: string, source: Crop, patch: Crop, projection?: Crop}} Hit */
/**
 * @typedef {object} Channel
 * @property {number} number
 * @property {number} mean
 * @property {number} deviation
 * @property {number} sparsity
 * @property {number} peak
 * @property {number} selectivity
 * @property {{name: string, mean: number}[]} classes The best, best first.
 * @property {string[]} flags What the findings say of it.
 * @property {boolean} drawn Whether it is on a sheet.
 * @property {() => Hit[]} hits
 */

/** @param {string} text */
const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer;
/** @param {string} text */
const floats = (text) => new Float32Array(bytes(text));
/** @param {string} text */
const integers = (text) => new Int32Array(bytes(text));

/**
 * The findings about a layer.
 * @param {Layer} layer
 */
export function placesIn(layer) {
  return scan.findings.flatMap(({ kind, places }) =>
    places.filter((place) => place.layer === layer.name).map((place) => ({ kind, ...place })),
  );
}

/** @param {Sheet} sheet @param {Pair} corner @param {number} rank @param {number} shift @returns {Crop} */
function tileOf(sheet, [top, left], rank, shift) {
  const [height, width] = sheet.tile;
  const y = top + Math.floor(rank / sheet.across) * (height + sheet.gap);
  const x = left + shift + (rank % sheet.across) * (width + sheet.gap);
  // Smooth scaling would bleed the gap into the tile.
  const edge = Math.min(height, width) > 52 ? 1 : 0;
  const box = [y + edge, x + edge, height - 2 * edge, width - 2 * edge];
  return { address: sheet.file, size: sheet.size, box };
}

/** @param {Layer} layer @returns {Channel[]} */
export function channelsOf(layer) {
  const [statistics, means, values] = [layer.statistics, layer.bestMeans, layer.values].map(floats);
  const [classes, pictures, places, boxes] = [layer.bestClasses, layer.pictures, layer.places, layer.boxes]
    .map(integers);
  const drawn = new Map(
    layer.sheets.flatMap((sheet) =>
      sheet.channels.map((channel, i) => [channel, { sheet, corner: sheet.corners[i] }]),
    ),
  );

  /** @param {number} channel @param {number} rank @returns {Hit} */
  function hitOf(channel, rank) {
    const at = channel * scan.top + rank;
    const [name, address] = scan.pictures[pictures[at]];
    const box = [...boxes.subarray(4 * places[at], 4 * places[at] + 4)];
    const source = { address: `./${scan.way}/${address}`, size: scan.size, box, fit: FITS[scan.fit], scaled: scan.scaled };
    const on = drawn.get(channel);
    return {
      value: values[at],
      name,
      source,
      patch: on ? tileOf(on.sheet, on.corner, rank, 0) : source,
      projection: on?.sheet.projections ? tileOf(on.sheet, on.corner, rank, on.sheet.projections) : undefined,
    };
  }

  const channels = Array.from({ length: layer.count }, (_, number) => {
    const [mean, deviation, sparsity, peak, selectivity] = statistics.subarray(5 * number, 5 * number + 5);
    const first = number * scan.classesShown;
    const best = [...classes.subarray(first, first + scan.classesShown)]
      .map((label, i) => ({ name: scan.classes[label], mean: means[first + i] }))
      .filter((entry) => !Number.isNaN(entry.mean));
    const ranks = [...Array(scan.top).keys()].filter((rank) => pictures[number * scan.top + rank] >= 0);
    return {
      ...{ number, mean, deviation, sparsity, peak, selectivity },
      classes: best,
      flags: /** @type {string[]} */ ([]),
      drawn: drawn.has(number),
      hits: () => ranks.map((rank) => hitOf(number, rank)),
    };
  });
  for (const { kind, channels: flagged, originals } of placesIn(layer)) {
    const word = { non_finite: "not finite", normalization: "drifted" }[kind] ?? kind;
    flagged.forEach((number, i) => {
      channels[number].flags.push(originals.length ? `like ${originals[i]}` : word);
    });
  }
  return channels;
}

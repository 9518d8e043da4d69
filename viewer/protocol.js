// Questions to the program, or to the answers stored in a report. docs/viewer.md lists them.
import { pageData } from "./dom.js";

/**
 * @typedef {{height: number, width: number, step: number, channels: Int32Array,
 *   ranges: Float32Array, levels: Uint8Array}} Tiles
 * @typedef {{curves: number, points: Float32Array}} Signal
 * @typedef {{height: number, width: number, rgb: Uint8Array} | Signal} Picture
 * @typedef {{first: number[], size: number[]}} Region
 * @typedef {{name: string, type: string, shape: number[], extents: number[], channels: number,
 *   sources: number[], params: number, macs: number, hasValues: boolean, hasKernels: boolean,
 *   module: string, isMinor: boolean, covers?: Region,
 *   inputs: number[], dead?: number, nonFinite?: number, thumbnails?: Tiles,
 *   field?: {size: number[], stride: number[], padding: number[]}}} Layer
 * @typedef {{layer: number, index: number, name: string, probability: number}} Prediction
 * @typedef {{id: number, name: string, model: string, format: string, params: number, macs: number,
 *   batch: number, extents: number[], channels: number, picture: Picture, preprocess: string,
 *   guessed: boolean, notes: string[], layers: Layer[], predictions: Prediction[],
 *   hasThumbnails: boolean, inputs: string[], input: number,
 *   skipped: {name: string, type: string, reason: string, isCause: boolean}[]}} Run
 * @typedef {{tiles: Tiles, strength: Float32Array, sparsity: Float32Array, kinds: Uint8Array,
 *   histogram: number[], lowest: number, highest: number, slice: number, slices: number,
 *   faults: {dead: number, nonFinite: number}}} Maps
 * @typedef {{tiles: Tiles, size: number[], inputs: number, outputs: number, inColour: boolean}} Kernels
 * @typedef {{value: string, field: Region}} Probe
 * @typedef {Probe & {projection: Picture, patch: Picture, allZero: boolean}} Projection
 * @typedef {{run: Run, picture: Picture, maps: Maps, kernels: Kernels, probe: Probe,
 *   prepare: {}, projection: Projection,
 *   gradcam: {tiles: Tiles, covers: Region, method: string, layer: string, allZero: boolean}}} Answers
 * @typedef {Record<string, string | number>} Query
 */

/**
 * @type {{colours: [string, string][], packets?: Record<string, string>,
 *   thinned?: string, uploadLimit?: number}}
 */
export const page = pageData();
export const live = !page.packets;

const ARRAYS = { uint8: Uint8Array, int32: Int32Array, float32: Float32Array };
const KEPT_ANSWERS = 12;
/** @type {Map<string, Promise<any>>} */
const kept = new Map();

/** @param {string} text */
export function fromBase64(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; ++i) bytes[i] = letters.charCodeAt(i);
  return bytes;
}

/** @param {ArrayBuffer} packet @returns {any} */
function unpack(packet) {
  const length = new Uint32Array(packet, 0, 1)[0];
  // A reviver would be called for every number too, and take several times as long.
  const withArrays = (/** @type {any} */ value) => {
    if (value.$array) {
      const Numbers = ARRAYS[/** @type {keyof ARRAYS} */ (value.$array)];
      const count = value.bytes / Numbers.BYTES_PER_ELEMENT;
      return new Numbers(packet, 4 + length + value.offset, count);
    }
    for (const key of Object.keys(value))
      if (value[key] instanceof Object) value[key] = withArrays(value[key]);
    return value;
  };
  const head = new TextDecoder().decode(new Uint8Array(packet, 4, length));
  const answer = withArrays(JSON.parse(head));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

/** @param {string} question @param {Query} query @param {RequestInit} [options] */
async function fromServer(question, query, options) {
  const search = new URLSearchParams(
    Object.entries(query).map(([key, value]) => [key, String(value)]),
  );
  const response = await fetch(`${question}?${search}`, options).catch(() => {
    throw new Error(
      "cnnscope is no longer running. Start it again, and open the address that it prints",
    );
  });
  if (!response.ok)
    throw new Error((await response.text()) || `The server answered ${response.status}`);
  return unpack(await response.arrayBuffer());
}

/** @param {string} question @param {Query} query */
async function fromReport(question, query) {
  const stored = page.packets?.["layer" in query ? `${question} ${query.layer}` : question];
  if (!stored)
    throw new Error("This report does not hold that. Run cnnscope view for the live viewer");
  const inflate = new /** @type {any} */ (window).DecompressionStream("deflate");
  const stream = /** @type {any} */ (new Blob([fromBase64(stored)])).stream().pipeThrough(inflate);
  return unpack(await new Response(stream).arrayBuffer());
}

/** @param {string} key @param {Promise<any>} answer */
function keep(key, answer) {
  kept.delete(key);
  kept.set(key, answer);
  answer.catch(() => kept.delete(key));
  if (kept.size > KEPT_ANSWERS) kept.delete(kept.keys().next().value);
  return answer;
}

/**
 * The last few answers are kept, so asking again costs nothing.
 * @template {keyof Answers} Question
 * @param {Question} question @param {Query} query @returns {Promise<Answers[Question]>}
 */
export function ask(question, query) {
  if (question === "probe" || question === "prepare") return fromServer(question, query);
  const key = JSON.stringify([question, query]);
  return keep(key, kept.get(key) ?? (live ? fromServer : fromReport)(question, query));
}

/**
 * Runs a new file, or with none the same inputs in another way.
 * @param {Query} query @param {File} [file] @returns {Promise<Run>}
 */
export async function openRun(query, file) {
  if (!page.uploadLimit)
    throw new Error("A report cannot run the model. Use cnnscope view for other pictures");
  if (file && file.size > page.uploadLimit) {
    throw new Error(
      `${file.name}: an upload may have ${page.uploadLimit >> 20} MiB at most. Name it on the command line`,
    );
  }
  const headers = { "Content-Type": "application/octet-stream" };
  const run = await fromServer("open", query, {
    method: "POST",
    headers,
    body: (await file?.arrayBuffer()) ?? "",
  });
  return keep(JSON.stringify(["open", run.id]), Promise.resolve(run));
}

/**
 * A run that was opened on a layer's page has no thumbnails, until they are needed.
 * @param {number} id @param {boolean} needsThumbnails @param {Run[]} shown
 * @returns {Promise<Run>}
 */
export async function findRun(id, needsThumbnails, shown) {
  const run =
    shown.find((each) => each.id === id) ?? (await kept.get(JSON.stringify(["open", id])));
  return run && (run.hasThumbnails || !needsThumbnails) ? run : ask("run", { run: id });
}

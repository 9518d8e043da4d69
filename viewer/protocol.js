// Questions to the program, or to the answers stored in a report. docs/viewer-protocol.md lists them.
import { pageData, showError } from "./dom.js";

/**
 * @typedef {{height: number, width: number, step: number, channels: Int32Array,
 *   ranges: Float32Array, levels: Uint8Array}} Tiles
 * @typedef {{curves: number, points: Float32Array}} Signal
 * @typedef {{height: number, width: number, rgb: Uint8Array} | Signal} Picture
 * @typedef {{first: number[], size: number[]}} Region
 * @typedef {{size: number[], stride: number[], dilation: number[], padding: number[][],
 *   groups: number, transposed: boolean}} Window
 * @typedef {{name: string, type: string, shape: number[], extents: number[], channels: number,
 *   sources: number[], params: number, macs: number, hasValues: boolean, hasKernels: boolean,
 *   module: string, label: string, isMinor: boolean, isScanned?: boolean, covers?: Region,
 *   windows: Window[], queries?: {grid: number[], covers: Region},
 *   inputs: number[], dead?: number, nonFinite?: number, thumbnails?: Tiles,
 *   field?: {size: number[], stride: number[], padding: number[]}}} Layer The page adds `label`.
 * @typedef {{layer: number, index: number, name: string, probability: number, colour?: number[],
 *   box?: number[]}} Prediction
 * @typedef {{task: string, predictions: Prediction[], values: string, output?: Picture,
 *   mask?: {height: number, width: number, places: Uint8Array}}} ModelAnswer
 * @typedef {ModelAnswer & {id: number, name: string, model: string, format: string, params: number,
 *   macs: number, batch: number, extents: number[], channels: number, picture: Picture,
 *   preprocess: string, notes: {text: string, warns: boolean}[], layers: Layer[],
 *   guessed: boolean, hasThumbnails: boolean, hasScan: boolean, inputs: string[], input: number,
 *   original?: {size: number[], covers: Region},
 *   classes: {count: number, labels: string[], layers: number[]},
 *   skipped: {name: string, type: string, reason: string, isCause: boolean}[],
 *   query: Query, before?: ModelAnswer}} Run
 *   The page adds the `query` that names it with its changes, and the answer from `before` those.
 * @typedef {ModelAnswer & {picture?: Picture, maps?: Maps, layers?: Partial<Layer>[]}} Outcome
 * @typedef {{tiles: Tiles, strength: Float32Array, sparsity: Float32Array, kinds: Uint8Array,
 *   histogram: number[], lowest: number, highest: number, slice: number, slices: number,
 *   faults: {dead: number, nonFinite: number}}} Maps
 * @typedef {{tiles: Tiles, size: number[], inputs: number, outputs: number, inColour: boolean}} Kernels
 * @typedef {{kind: "convolution" | "transposed" | "maximum" | "average" | "resampling" | "copy",
 *   rows: number[], columns: number[], others: number, rest: number, bias?: number, result: number,
 *   planes: {channel: number, slice: number, values: Float32Array, weights: Float32Array,
 *   result: number}[]}} Terms
 * @typedef {{value: string, field: Region, terms?: Terms}} Probe
 * @typedef {Probe & {projection: Picture, patch: Picture, allZero: boolean}} Projection
 * @typedef {{method: string, layer: number, headline: string, target: string, allZero: boolean,
 *   box?: number[], heat?: Tiles, picture?: Picture}} Explanation
 * @typedef {{maps: Tiles[], covers: Region}} Attention
 * @typedef {{pictures: number,
 *   patches: {name: string, value: number, patch: Picture, projection: Picture}[]}} Patches
 * @typedef {{run: Run, outcome: Outcome, picture: Picture, maps: Maps, kernels: Kernels,
 *   probe: Probe, prepare: {}, projection: Projection, explanation: Explanation,
 *   contributions: {drops: Float32Array}, attention: Attention, patches: Patches}} Answers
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
const PROGRESS_MS = 400;
/** @type {Map<string, Promise<any>>} */
const kept = new Map();

/** The program understood the question, and says why it has no answer. */
export class Refusal extends Error {}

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
  if (answer.error) throw new Refusal(answer.error);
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

/** @param {string} question @param {Query} query */
function keyOf(question, query) {
  return JSON.stringify([question, Object.entries(query).sort()]);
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
  const key = keyOf(question, query);
  return keep(key, kept.get(key) ?? (live ? fromServer : fromReport)(question, query));
}

/**
 * A question that may take long. Asking it anew, or leaving the page, stops the program's work on it.
 * @template {keyof Answers} Question
 */
export class SlowQuestion {
  /** @param {Question} question */
  constructor(question) {
    this.question = question;
    /** @type {{key: string, ticket: number, answer: Promise<any>} | undefined} */
    this.last = undefined;
    /** @type {(share: number) => void} */
    this.onProgress = () => {};
    addEventListener("pagehide", () => this.stop());
  }

  /**
   * @param {Query} query @param {(share: number) => unknown} [onProgress]
   * @returns {Promise<Answers[Question]>}
   */
  ask(query, onProgress = undefined) {
    const key = keyOf(this.question, query);
    this.onProgress = onProgress ?? (() => {});
    if (key === this.last?.key) return this.last.answer;
    this.stop();
    const ticket = Math.ceil(Math.random() * 2 ** 48);
    const last = {
      key,
      ticket,
      answer: kept.get(key) ?? fromServer(this.question, { ...query, ticket }),
    };
    const timer = setInterval(async () => {
      const { share } = await fromServer("progress", { ticket }).catch(() => ({}));
      if (share && last.ticket && last === this.last) this.onProgress(share);
    }, PROGRESS_MS);
    const finish = () => {
      clearInterval(timer);
      last.ticket = 0;
    };
    last.answer.then(() => {
      finish();
      keep(key, last.answer);
    }, finish);
    this.last = last;
    return last.answer;
  }

  stop() {
    if (!this.last?.ticket) return;
    fromServer("stop", { ticket: this.last.ticket }, { keepalive: true }).catch(() => {});
    this.last = undefined;
  }
}

/**
 * Makes a queue for what pointing asks. It runs one task at a time, and of those that wait only the
 * last.
 */
export function oneAtATime() {
  /** @type {(() => Promise<unknown>) | undefined} */
  let waiting;
  let isRunning = false;
  return async (/** @type {() => Promise<unknown>} */ task) => {
    waiting = task;
    if (isRunning) return;
    for (isRunning = true; waiting; ) {
      const next = waiting;
      waiting = undefined;
      await next().catch(showError);
    }
    isRunning = false;
  };
}

/** @param {Query} query @param {BodyInit} body */
function upload(query, body) {
  const headers = { "Content-Type": "application/octet-stream" };
  return fromServer("open", query, { method: "POST", headers, body });
}

/**
 * Its answer is that of the question "outcome", which then need not be asked.
 * @param {Query} query @param {Uint8Array} file
 */
export function sendFrame(query, file) {
  // An attached debugger would copy plain bytes, at a cost of 30 ms a frame.
  return keep(keyOf("outcome", query), upload(query, new Blob([file])));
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
  const run = await upload(query, (await file?.arrayBuffer()) ?? "");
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

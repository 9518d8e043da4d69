// The live picture. Its first frame is opened as any picture is, and each later one is a change of
// that. Frames go only to the program that serves the page.
import { button, html, showError } from "./dom.js";
import { sendFrame } from "./protocol.js";
import { holdScales } from "./steady.js";
import { openFiles } from "./uploads.js";
import { update, view } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Query} Query
 * @typedef {{run: () => Run, query: () => Query, refresh: () => Promise<void>}} Page
 *   The run in view, what the page will ask about a frame, and how it is drawn.
 */

const NAME = "camera";
/** Frames are shrunk towards the model's input, but to no fewer rows than this. */
const FEWEST_ROWS = 240;
/** A camera's first frames are dark, and would choose the channels that the overview shows. */
const WARM_UP_MS = 400;

/** @type {Page} */
let page;
/** @type {MediaStream | undefined} */
let stream;
let shown = { run: -1, frame: 0 };
let frames = 0;

export const cameraButton = button("Camera", toggleCamera, { "aria-pressed": "false" });

/** @param {Page} hooks */
export function connectCamera(hooks) {
  page = hooks;
}

/**
 * The number of the frame in view, or 0 for the run's own picture.
 * @param {number} run
 */
export function frameOf(run) {
  return shown.run === run ? shown.frame : 0;
}

export function toggleCamera() {
  if (!cameraButton.isConnected || cameraButton.disabled) return;
  if (stream) release();
  else follow().catch(showError);
}

function release() {
  for (const track of stream?.getTracks() ?? []) track.stop();
  stream = undefined;
}

async function openCamera() {
  if (!navigator.mediaDevices)
    throw new Error("This page may not use a camera. Open it in its own tab");
  return navigator.mediaDevices.getUserMedia({ video: true }).catch((error) => {
    throw new Error(
      error.name === "NotAllowedError"
        ? "The browser did not allow the camera. Allow it beside the address, and try again"
        : `No camera could be started (${error.message}). Connect one, or close the program that uses it`,
    );
  });
}

/**
 * Returns a function that waits for a new frame, and gives it as a PPM file, which takes no time to
 * write or to read.
 * @param {HTMLVideoElement} video @param {number[]} extents The input's.
 */
function grabber(video, [rows, columns]) {
  const { videoWidth, videoHeight } = video;
  // Some conventions cut a margin away.
  const needed = 1.15 * Math.max(rows / videoHeight, columns / videoWidth);
  const scale = Math.min(1, Math.max(needed, FEWEST_ROWS / videoHeight));
  const [width, height] = [videoWidth, videoHeight].map((extent) => Math.round(extent * scale));
  const context = /** @type {CanvasRenderingContext2D} */ (
    html("canvas", { width, height }).getContext("2d", { willReadFrequently: true })
  );
  const header = new TextEncoder().encode(`P6 ${width} ${height} 255\n`);
  let fresh = Promise.resolve();
  const awaitNext = () => {
    fresh = new Promise((arrived) => {
      /** @type {any} */ (video).requestVideoFrameCallback?.(arrived) ??
        requestAnimationFrame(() => arrived());
      // A camera that has stopped sends no more.
      setTimeout(arrived, 500);
    });
  };
  return async () => {
    await fresh;
    awaitNext();
    context.drawImage(video, 0, 0, width, height);
    const { data } = context.getImageData(0, 0, width, height);
    const file = new Uint8Array(header.length + 3 * width * height);
    file.set(header);
    for (let from = 0, to = header.length; from < data.length; from += 4, to += 3) {
      file[to] = data[from];
      file[to + 1] = data[from + 1];
      file[to + 2] = data[from + 2];
    }
    return file;
  };
}

/** @param {() => Promise<Uint8Array>} grab */
async function showFrames(grab) {
  const send = async () => {
    const file = await grab();
    const sent = { run: view.run, frame: ++frames };
    await sendFrame({ ...page.query(), ...sent }, file);
    return { sent, file };
  };
  const isWanted = () => stream?.active && page.run().name === NAME;
  let last;
  // The program works on the next frame while the page draws this one.
  for (let next = send(); isWanted(); ) {
    const { sent, file } = await next;
    if (!isWanted()) break;
    next = send();
    // It is not waited for if the camera stops first.
    next.catch(() => {});
    [shown, last] = [sent, file];
    await page.refresh();
  }
  return last;
}

/** @param {"off" | "changing" | "on"} state */
function showState(state) {
  cameraButton.disabled = state === "changing";
  cameraButton.textContent = state === "on" ? "Pause" : "Camera";
  cameraButton.setAttribute("aria-pressed", String(state === "on"));
}

async function follow() {
  showState("changing");
  try {
    stream = await openCamera();
    const video = html("video", { playsinline: true });
    video.srcObject = stream;
    await video.play();
    await new Promise((done) => setTimeout(done, WARM_UP_MS));
    const grab = grabber(video, page.run().extents);
    if (!(await openFiles([new File([await grab()], NAME)], "run"))) return;
    await page.refresh();
    holdScales(true);
    showState("on");
    const last = await showFrames(grab);
    release();
    showState("changing");
    // The last frame stays, as a picture like any other.
    if (last && page.run().name === NAME) await openFiles([new File([last], NAME)], "run", true);
  } finally {
    release();
    holdScales(false);
    shown = { run: -1, frame: 0 };
    showState("off");
    update({});
  }
}

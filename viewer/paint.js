// From bytes to coloured pixels.
import { html } from "./dom.js";
import { fromBase64, page } from "./protocol.js";
import { steady } from "./steady.js";

/**
 * @typedef {import("./protocol.js").Tiles} Tiles
 * @typedef {[number, number]} Range
 * @typedef {{image: ImageData, x: number, y: number, width: number, height: number}} Sprite
 */

const STEPS = 254;
const NAN_COLOUR = 0xffff00ff;
const INFINITY_COLOUR = 0xffffff00;
/** Each shows on both themes. */
const CURVE_COLOURS = ["#7a68f0", "#12a594", "#e8883a", "#d9518c", "#3d9be0", "#8f9a2e"];
const scratch = html("canvas");

/**
 * As little-endian RGBA.
 * @param {number} red @param {number} green @param {number} blue
 */
export function packColour(red, green, blue) {
  return 0xff000000 | (blue << 16) | (green << 8) | red;
}

export const colourMaps = new Map(
  page.colours.map(([name, text]) => {
    const rgb = fromBase64(text);
    return [
      name,
      Uint32Array.from({ length: 256 }, (_, i) =>
        packColour(rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]),
      ),
    ];
  }),
);

/** @param {string} name */
export function colourMap(name) {
  return colourMaps.get(name) ?? [...colourMaps.values()][0];
}

/** Where a map is low, the picture shows through. */
export const HEAT = colourMap("inferno").map(
  (colour, level) => (colour & 0xffffff) | (Math.round(150 + 0.2 * level) << 24),
);

/** @param {Uint32Array} colours */
export function colourBar(colours) {
  const stops = Array.from({ length: 9 }, (_, i) => cssColour(colours, i / 8));
  return html("i", { class: "colour-bar", style: `background: linear-gradient(90deg, ${stops})` });
}

/** @param {Uint32Array} colours @param {number} share From 0 to 1. */
export function cssColour(colours, share) {
  const colour = colours[Math.max(0, Math.min(255, Math.floor(share * 256)))];
  return `rgb(${colour & 255} ${(colour >> 8) & 255} ${(colour >> 16) & 255})`;
}

/** @param {Tiles} tiles @param {number} tile @returns {Range} */
export function tileRange(tiles, tile) {
  return [tiles.ranges[2 * tile], tiles.ranges[2 * tile + 1]];
}

/** @param {Range[]} ranges @returns {Range} */
export function joinedRange(ranges) {
  return ranges.reduce((a, b) => [Math.min(a[0], b[0]), Math.max(a[1], b[1])]);
}

/**
 * The middle of the values that a byte stands for.
 * @param {Range} range @param {number} level
 */
function levelValue([lowest, highest], level) {
  return level < STEPS
    ? lowest + ((level + 0.5) / STEPS) * (highest - lowest)
    : level === STEPS
      ? Infinity
      : NaN;
}

/** @param {Tiles} tiles @param {number} tile @param {number} position */
export function tileValue(tiles, tile, position) {
  const level = tiles.levels[tile * tiles.height * tiles.width + position];
  const range = tileRange(tiles, tile);
  return level === 0 && range[0] === 0 ? 0 : levelValue(range, level);
}

/** @param {number} width @param {number} height @param {(pixels: Uint32Array) => void} fill */
export function makeImage(width, height, fill) {
  const image = new ImageData(width, height);
  fill(new Uint32Array(image.data.buffer));
  return image;
}

/**
 * @param {Tiles} tiles @param {number} tile @param {Uint32Array} colours
 * @param {Range} scale The values at the ends of `colours`.
 */
export function tileImage(tiles, tile, colours, [low, high] = tileRange(tiles, tile)) {
  const range = tileRange(tiles, tile);
  const gain = high > low ? 256 / (high - low) : 0;
  const first = (levelValue(range, 0) - low) * gain;
  const slope = ((range[1] - range[0]) / STEPS) * gain;
  return makeImage(tiles.width, tiles.height, (pixels) => {
    const levels = tiles.levels.subarray(tile * pixels.length);
    for (let i = 0; i < pixels.length; ++i) {
      const level = levels[i];
      if (level >= STEPS) pixels[i] = level === STEPS ? INFINITY_COLOUR : NAN_COLOUR;
      else pixels[i] = colours[Math.max(0, Math.min(255, first + level * slope)) | 0];
    }
  });
}

/** @param {HTMLCanvasElement} canvas */
export function contextOf(canvas) {
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
}

/**
 * Setting a size, even the same one, drops the canvas's memory, and new memory is slow to touch.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
function resize(canvas, width, height) {
  if (canvas.width !== width) canvas.width = width;
  if (canvas.height !== height) canvas.height = height;
}

/**
 * Gives a canvas the image's own size.
 * @param {HTMLCanvasElement} canvas @param {ImageData} image
 */
export function showImage(canvas, image) {
  resize(canvas, image.width, image.height);
  contextOf(canvas).putImageData(image, 0, 0);
  return canvas;
}

/**
 * All curves share one scale.
 * @param {HTMLCanvasElement} canvas @param {import("./protocol.js").Signal} signal
 * @param {number} width @param {number} height
 */
function showCurves(canvas, { curves, points }, width, height) {
  const context = freshContext(canvas, width, height);
  const finite = points.filter(Number.isFinite);
  const [low, high] = [Math.min(...finite), Math.max(...finite)];
  const length = points.length / curves;
  context.lineJoin = context.lineCap = "round";
  context.lineWidth = 1.25;
  for (let curve = curves - 1; curve >= 0; --curve) {
    context.beginPath();
    points.subarray(curve * length, (curve + 1) * length).forEach((value, i) => {
      const y = height * (high > low ? 0.92 - (0.84 * (value - low)) / (high - low) : 0.5);
      if (length === 1) context.moveTo(0, y);
      context.lineTo(length === 1 ? width : ((i + 0.5) / length) * width, y);
    });
    context.strokeStyle = CURVE_COLOURS[curve];
    context.stroke();
  }
}

/**
 * @param {HTMLCanvasElement} canvas @param {import("./protocol.js").Picture} picture
 * @param {number} width @param {number} height About the room that curves will have.
 */
export function showPicture(canvas, picture, width, height) {
  canvas.classList.toggle("curves", "curves" in picture);
  canvas.classList.toggle("pixels", "rgb" in picture && picture.width < 128);
  if ("curves" in picture) {
    showCurves(canvas, picture, width, height);
    return canvas;
  }
  const { rgb } = picture;
  const fill = (/** @type {Uint32Array} */ pixels) => {
    for (let i = 0; i < pixels.length; ++i)
      pixels[i] = packColour(rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]);
  };
  return showImage(canvas, makeImage(picture.width, picture.height, fill));
}

/**
 * Clears a canvas, to be drawn on in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
export function freshContext(canvas, width, height) {
  resize(canvas, Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio));
  const context = contextOf(canvas);
  context.resetTransform();
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/**
 * Enlarges without blur, and shrinks with it.
 * @param {CanvasRenderingContext2D} context @param {Sprite[]} sprites
 */
export function drawSprites(context, sprites) {
  const widest = Math.max(1, ...sprites.map(({ image }) => image.width));
  const pitch = Math.max(1, ...sprites.map(({ image }) => image.height));
  resize(scratch, widest, pitch * sprites.length);
  sprites.forEach(({ image }, i) => contextOf(scratch).putImageData(image, 0, i * pitch));
  sprites.forEach(({ image, x, y, width, height }, i) => {
    context.imageSmoothingEnabled = width * devicePixelRatio < 2 * image.width && image.height > 1;
    context.drawImage(scratch, 0, i * pitch, image.width, image.height, x, y, width, height);
  });
}

/**
 * A bar for each channel of a layer with one position.
 * @param {CanvasRenderingContext2D} context @param {Tiles} tiles @param {number} channels
 * @param {{x: number, width: number, height: number}} area @param {string} key Names its scale.
 */
export function drawBars(context, tiles, channels, { x, width, height }, key) {
  const [low, high] = steady(key, [Math.min(0, ...tiles.ranges), Math.max(0, ...tiles.ranges)]);
  const gain = high > low ? height / (high - low) : 0;
  const pitch = width / channels;
  context.fillRect(x, Math.min(height - 0.5, gain ? high * gain : height), width, 0.5);
  tiles.channels.forEach((channel, i) => {
    context.fillRect(
      x + channel * pitch,
      high * gain,
      Math.max(1, pitch * 0.8),
      -tiles.ranges[2 * i] * gain,
    );
  });
}

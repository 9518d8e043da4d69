// From bytes to coloured pixels.
import { html } from "./dom.js";
import { fromBase64, page } from "./protocol.js";

/**
 * @typedef {import("./protocol.js").Tiles} Tiles
 * @typedef {[number, number]} Range
 * @typedef {{image: ImageData, x: number, y: number, width: number, height: number}} Sprite
 */

const STEPS = 254;
const NAN_COLOUR = 0xffff00ff;
const INFINITY_COLOUR = 0xffffff00;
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

/** @param {import("./protocol.js").Picture} picture */
export function pictureImage({ width, height, rgb }) {
  return makeImage(width, height, (pixels) => {
    for (let i = 0; i < pixels.length; ++i)
      pixels[i] = packColour(rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]);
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
 * Clears a canvas, to be drawn on in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
function freshContext(canvas, width, height) {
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
 * @param {{x: number, width: number, height: number}} area
 */
export function drawBars(context, tiles, channels, { x, width, height }) {
  const [low, high] = tiles.ranges.reduce(
    ([a, b], value) => [Math.min(a, value), Math.max(b, value)],
    [0, 0],
  );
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

/** Paints canvases only while they are near the screen, and frees their pixels afterwards. */
export class LazyCanvases {
  /** @param {HTMLElement} scroller */
  constructor(scroller) {
    /** @type {Map<HTMLCanvasElement, () => void>} */
    this.painters = new Map();
    /** @type {Set<HTMLCanvasElement>} */
    this.painted = new Set();
    /**
     * Those from before the last `clear`, to be used again where the layout is the same.
     * @type {HTMLCanvasElement[]}
     */
    this.earlier = [];
    this.observer = new IntersectionObserver(
      (entries) => {
        for (const { target, isIntersecting } of entries) {
          const canvas = /** @type {HTMLCanvasElement} */ (target);
          if (isIntersecting) this.paint(canvas);
          else this.free(canvas);
        }
      },
      { root: scroller, rootMargin: "300px" },
    );
    this.scroller = scroller;
  }

  /**
   * @param {number} width
   * @param {number} height
   * @param {(context: CanvasRenderingContext2D) => void} paint
   */
  add(width, height, paint) {
    const style = `width: ${width}px; height: ${height}px`;
    const earlier = this.earlier[this.painters.size];
    const canvas =
      earlier?.getAttribute("style") === style ? earlier : html("canvas", { width: 0, style });
    this.painters.set(canvas, () => paint(freshContext(canvas, width, height)));
    this.observer.observe(canvas);
    return canvas;
  }

  /** Paints those on the screen now, without the blank frame that waiting for the observer leaves. */
  paintVisible() {
    const { top, bottom } = this.scroller.getBoundingClientRect();
    // They lie in order down the page.
    const visible = [];
    for (const canvas of this.painters.keys()) {
      const box = canvas.getBoundingClientRect();
      if (box.top > bottom) break;
      if (box.bottom >= top) visible.push(canvas);
    }
    for (const canvas of visible) this.paint(canvas);
  }

  /** @param {HTMLCanvasElement} canvas */
  paint(canvas) {
    if (!this.painted.has(canvas)) this.painters.get(canvas)?.();
    this.painted.add(canvas);
  }

  /** @param {HTMLCanvasElement} canvas */
  free(canvas) {
    resize(canvas, 0, canvas.height);
    this.painted.delete(canvas);
  }

  clear() {
    this.observer.disconnect();
    this.earlier = [...this.painters.keys()];
    this.painters.clear();
    this.painted.clear();
  }
}

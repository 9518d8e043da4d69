// A layer's filters, as the contents of a grid.
import { counted, decimal } from "./dom.js";
import { colourMap, makeImage, packColour, tileRange, tileValue } from "./paint.js";

/** @typedef {import("./protocol.js").Kernels} Kernels */

/**
 * The kernels for a filter's inputs lie in a square, one pixel apart.
 * @param {Kernels} kernels
 */
function mosaic({ size, tiles, inColour }) {
  const [height, width] = [1, ...size].slice(-2);
  const across = inColour ? 1 : Math.ceil(Math.sqrt(tiles.width));
  const down = inColour ? 1 : Math.ceil(tiles.width / across);
  const [zoom, gap] = height * width > 1 && across > 1 ? [3, 1] : [1, 0];
  const [pitchDown, pitchAcross] = [height * zoom + gap, width * zoom + gap];
  return {
    width,
    across,
    zoom,
    pitchDown,
    pitchAcross,
    rows: down * pitchDown - gap,
    columns: across * pitchAcross - gap,
  };
}

/** @param {Kernels} kernels @param {number} filter @param {number} peak */
function filterImage(kernels, filter, peak) {
  const { tiles, inColour } = kernels;
  const { width, across, zoom, pitchDown, pitchAcross, rows, columns } = mosaic(kernels);
  const colours = colourMap("RdBu_r");
  const level = (/** @type {number} */ tap, /** @type {number} */ input) =>
    Math.min(255, 128 + (128 * tileValue(tiles, filter, tap * tiles.width + input)) / (peak || 1)) |
    0;
  return makeImage(columns, rows, (pixels) => {
    for (let tap = 0; tap < tiles.height; ++tap) {
      if (inColour) pixels[tap] = packColour(level(tap, 0), level(tap, 1), level(tap, 2));
      for (let input = 0; !inColour && input < tiles.width; ++input) {
        const top = Math.floor(input / across) * pitchDown + Math.floor(tap / width) * zoom;
        const left = (input % across) * pitchAcross + (tap % width) * zoom;
        for (let y = top; y < top + zoom; ++y)
          pixels.fill(colours[level(tap, input)], y * columns + left, y * columns + left + zoom);
      }
    }
  });
}

/** @param {Kernels} kernels @param {number} size @returns {import("./grid.js").Contents} */
export function kernelContents(kernels, size) {
  const { rows, columns } = mosaic(kernels);
  return {
    count: kernels.tiles.channels.length,
    parts: 1,
    aspect: columns / rows,
    size,
    cell(filter) {
      const peak = Math.max(...tileRange(kernels.tiles, filter).map(Math.abs));
      return {
        images: [filterImage(kernels, filter, peak)],
        label: String(filter),
        note: `±${decimal(peak, 2)}`,
      };
    },
  };
}

/** @param {Kernels} kernels */
export function describeKernels({ tiles, size, inputs, outputs, inColour }) {
  return [
    `${counted(outputs, "filter")} of ${size.join("×")} over ${counted(inputs, "input")}, each on its own scale.`,
    inColour ? "Drawn in the picture's colours." : "Red is positive, blue negative.",
    tiles.channels.length < outputs && `The first ${tiles.channels.length} filters are shown.`,
    tiles.width < inputs && `The first ${tiles.width} inputs are shown.`,
    size.length > 2 && "This is the middle slice.",
  ]
    .filter(Boolean)
    .join(" ");
}

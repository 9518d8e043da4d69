// A layer's channels in a grid, and what pointing at them does.
import { decimal, hideTooltip, showError, showTooltip } from "./dom.js";
import { Grid } from "./grid.js";
import { colourMap, joinedRange, tileImage, tileRange, tileValue } from "./paint.js";
import { outlineField } from "./pictures.js";
import { ask, live } from "./protocol.js";
import { isVector } from "./structure.js";
import { update, view } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Layer} Layer
 * @typedef {import("./protocol.js").Maps} Maps
 * @typedef {import("./paint.js").Range} Range
 */

/** By a channel's kind. */
const WARNINGS = [undefined, "silent", "constant", "not finite"];

/**
 * The range that all channels share; none where each has its own.
 * @param {Layer} layer @param {Maps[]} maps @returns {Range | undefined}
 */
export function sharedScale(layer, maps) {
  const [low, high] = joinedRange(maps.map(({ lowest, highest }) => [lowest, highest]));
  if (view.scale === "symmetric") return [-Math.max(-low, high), Math.max(-low, high)];
  return view.scale === "layer" || isVector(layer) ? [low, high] : undefined;
}

/**
 * The layer's row-major position under a point of a tile.
 * @param {Layer} layer @param {Maps} maps @param {{x: number, y: number}} point
 */
function positionAt(layer, { slice }, { x, y }) {
  const [height, width] = [1, 1, ...layer.extents].slice(-2);
  return (slice * height + Math.floor(y * height)) * width + Math.floor(x * width);
}

/** @param {number[]} extents @param {number} position */
export function coordinates(extents, position) {
  return extents.map(
    (extent, axis) =>
      Math.floor(position / extents.slice(axis + 1).reduce((a, b) => a * b, 1)) % extent,
  );
}

/**
 * Where a position lies in a tile, if it is in this slice.
 * @param {Layer} layer @param {Maps} maps @param {number} position
 */
function pointOf(layer, { slice }, position) {
  const [height, width] = [1, 1, ...layer.extents].slice(-2);
  const [y, x] = coordinates([height, width], position);
  return Math.floor(position / (height * width)) === slice
    ? { x: (x + 0.5) / width, y: (y + 0.5) / height }
    : undefined;
}

/**
 * The position of a run's layer that lies where the first run's `position` does.
 * @param {Layer} first @param {Layer} layer @param {number} position
 */
export function samePlace(first, layer, position) {
  return coordinates(first.extents, position).reduce(
    (sum, at, axis) =>
      sum * layer.extents[axis] +
      Math.floor(((at + 0.5) / first.extents[axis]) * layer.extents[axis]),
    0,
  );
}

/**
 * From the layer's size, stride and padding. The program's answer may be narrower.
 * @param {Run} run @param {Layer} layer @param {number[]} at
 */
function nominalField(run, { field }, at) {
  if (!field) return undefined;
  const starts = field.size.map(
    (_, axis) => Math.floor((at[axis] ?? 0) * field.stride[axis]) - field.padding[axis],
  );
  const first = starts.map((start) => Math.max(0, start));
  return {
    first,
    size: starts.map(
      (start, axis) => Math.min(run.extents[axis], start + field.size[axis]) - first[axis],
    ),
  };
}

export class Channels {
  /**
   * @param {Run[]} runs @param {number} index @param {Maps[]} maps One for each run.
   * @param {number} room @param {import("./lazy.js").LazyCanvases} canvases
   */
  constructor(runs, index, maps, room, canvases) {
    this.runs = runs;
    this.index = index;
    this.maps = maps;
    this.layer = runs[0].layers[index];
    const { tiles, strength, sparsity } = maps[0];
    const keys = { strength, sparsity }[view.sort];
    /** The tiles, as they are shown. */
    this.order = Array.from(tiles.channels.keys());
    if (keys) this.order.sort((a, b) => keys[b] - keys[a]);
    const size = Math.max(32, Math.min(512, view.size)) * (isVector(this.layer) ? 0.75 : 1);
    const aspect = isVector(this.layer) ? 2 : tiles.width / tiles.height;
    this.grid = new Grid(
      {
        count: this.order.length,
        parts: maps.length,
        aspect,
        size,
        cell: (i) => this.cell(this.order[i]),
      },
      room,
      canvases,
    );
    /**
     * Set while a probe is under way: the one to send after it.
     * @type {(() => Promise<void>) | null | undefined}
     */
    this.nextProbe = undefined;
    this.hovers = 0;
    this.grid.element.addEventListener("pointermove", (event) => this.hover(event));
    this.grid.element.addEventListener("pointerleave", () => this.leave());
    this.grid.element.addEventListener("click", (event) => this.click(event));
  }

  /** @param {number} tile @returns {import("./grid.js").Cell} */
  cell(tile) {
    const { maps } = this;
    const { tiles, kinds, strength, sparsity } = maps[0];
    const own = maps.filter((each) => tile < each.tiles.channels.length);
    const scale =
      sharedScale(this.layer, maps) ?? joinedRange(own.map((each) => tileRange(each.tiles, tile)));
    const images = own.map((each) => tileImage(each.tiles, tile, colourMap(view.colours), scale));
    const label = String(tiles.channels[tile]);
    if (isVector(this.layer)) return { images, label, note: decimal(tileValue(tiles, tile, 0)) };
    const note = {
      strength: decimal(strength[tile]),
      sparsity: `${Math.round(100 * sparsity[tile])}% zero`,
    }[view.sort];
    return { images, label, note, warning: WARNINGS[kinds[tile]] };
  }

  leave() {
    ++this.hovers;
    hideTooltip();
    outlineField();
  }

  /**
   * Shows what the tile's byte says at once, and the exact value when it arrives.
   * @param {PointerEvent} event
   */
  hover(event) {
    const spot = this.grid.spotAt(event);
    if (!spot) return this.leave();
    const hover = ++this.hovers;
    const [run, maps, tile] = [this.runs[spot.part], this.maps[spot.part], this.order[spot.cell]];
    const { tiles } = maps;
    const layer = run.layers[this.index];
    const position = positionAt(layer, maps, spot);
    const at = coordinates(layer.extents, position);
    const channel = tiles.channels[tile];
    const warning = !isVector(layer) && WARNINGS[maps.kinds[tile]];
    const place = `channel ${channel}${warning ? ` (${warning})` : ""}${at.length ? ` at ${at.join(", ")}` : ""}`;
    const rough = tileValue(
      tiles,
      tile,
      Math.floor(spot.y * tiles.height) * tiles.width + Math.floor(spot.x * tiles.width),
    );
    showTooltip(event, `≈ ${decimal(rough)}\n${place}`);
    outlineField(spot.part, nominalField(run, layer, at));
    if (!live) return undefined;
    return this.probe(async () => {
      const { value, field } = await ask("probe", {
        run: run.id,
        layer: this.index,
        channel,
        position,
      });
      if (hover !== this.hovers || !this.grid.element.isConnected) return;
      showTooltip(event, `${value}\n${place}`);
      outlineField(spot.part, field);
    });
  }

  /**
   * One at a time, and of those that wait only the last.
   * @param {() => Promise<void>} task
   */
  async probe(task) {
    const idle = this.nextProbe === undefined;
    this.nextProbe = task;
    while (idle && this.nextProbe) {
      const next = this.nextProbe;
      this.nextProbe = null;
      await next().catch(showError);
    }
    if (idle) this.nextProbe = undefined;
  }

  /** @param {MouseEvent} event */
  click(event) {
    const spot = this.grid.spotAt(event);
    if (!spot) return;
    const channel = this.maps[0].tiles.channels[this.order[spot.cell]];
    update({
      channel,
      gradcam: "",
      ...(live ? { at: positionAt(this.layer, this.maps[0], spot) } : { overlay: 1 }),
    });
  }

  chosenCell() {
    return this.order.indexOf(this.maps[0].tiles.channels.indexOf(view.channel));
  }

  showChoice() {
    this.grid.choose(
      this.chosenCell(),
      view.at >= 0 ? pointOf(this.layer, this.maps[0], view.at) : undefined,
    );
  }

  /** @param {number} across @param {number} down */
  move(across, down) {
    const from = this.chosenCell();
    const cell =
      from < 0
        ? 0
        : Math.max(0, Math.min(this.order.length - 1, from + across + down * this.grid.columns));
    update({ channel: this.maps[0].tiles.channels[this.order[cell]], at: -1 });
    this.showChoice();
    this.grid.frame.scrollIntoView({ block: "nearest" });
  }

  /** Projects the chosen channel from where it is highest. */
  projectPeak() {
    const { tiles } = this.maps[0];
    const tile = tiles.channels.indexOf(view.channel);
    if (tile < 0 || !live) return;
    let peak = 0;
    for (let i = 1; i < tiles.height * tiles.width; ++i)
      if (tileValue(tiles, tile, i) > tileValue(tiles, tile, peak)) peak = i;
    const [y, x] = coordinates([tiles.height, tiles.width], peak);
    update({
      gradcam: "",
      at: positionAt(this.layer, this.maps[0], {
        x: (x + 0.5) / tiles.width,
        y: (y + 0.5) / tiles.height,
      }),
    });
  }
}

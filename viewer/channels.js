// A layer's channels in a grid, and what pointing at them does.
import { hideCard, showCard } from "./card.js";
import { isOff, toggled } from "./changes.js";
import { decimal, hideTooltip, showTooltip } from "./dom.js";
import { Grid } from "./grid.js";
import { colourMap, joinedRange, tileImage, tileRange, tileValue } from "./paint.js";
import { outlineField } from "./pictures.js";
import { ask, live, oneAtATime } from "./protocol.js";
import { steady } from "./steady.js";
import { isVector } from "./structure.js";
import { termsCard } from "./terms.js";
import { update, view } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Layer} Layer
 * @typedef {import("./protocol.js").Maps} Maps
 * @typedef {import("./paint.js").Range} Range
 */

/** By a channel's kind. */
const WARNINGS = [undefined, "silent", "constant", "not finite"];

/** @param {number} index @param {Maps[]} maps */
export function layerRange(index, maps) {
  return steady(
    `layer ${index}`,
    joinedRange(maps.map(({ lowest, highest }) => [lowest, highest])),
  );
}

/**
 * The range that all channels share; none where each has its own.
 * @param {Run} run @param {number} index @param {Maps[]} maps @returns {Range | undefined}
 */
export function sharedScale(run, index, maps) {
  const [low, high] = layerRange(index, maps);
  if (view.scale === "symmetric") return [-Math.max(-low, high), Math.max(-low, high)];
  return view.scale === "layer" || isVector(run.layers[index]) ? [low, high] : undefined;
}

/** @param {number} index @param {Maps[]} maps @param {number} tile */
export function channelScale(index, maps, tile) {
  const range = joinedRange(maps.map(({ tiles }) => tileRange(tiles, tile)));
  return steady(`${index}:${maps[0].tiles.channels[tile]}`, range);
}

/**
 * The orders that suit a layer, and the one in use. Classes start with the likeliest.
 * @param {Run} run @param {number} index
 */
export function sorting({ layers, classes }, index) {
  const hasMaps = !isVector(layers[index]);
  const choices = hasMaps ? ["index", "strength", "sparsity"] : ["index", "value"];
  const usual = !hasMaps && classes.layers.includes(index) ? "value" : "index";
  return { choices, chosen: choices.includes(view.sort) ? view.sort : usual };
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
    const { labels, layers } = runs[0].classes;
    /** Empty unless the channels are classes. */
    this.labels = layers.includes(index) ? labels : [];
    this.sort = sorting(runs[0], index).chosen;
    /** The tiles, as they are shown. */
    this.order = Array.from(tiles.channels.keys());
    this.sortBy({ strength, sparsity }[this.sort]);
    this.follow(runs, maps);
    const isList = isVector(this.layer) && this.labels.length > 0;
    const shrink = isList ? 0.6 : isVector(this.layer) ? 0.75 : 1;
    const size = Math.max(32, Math.min(512, view.size)) * shrink;
    const aspect = isList ? 16 : isVector(this.layer) ? 2 : tiles.width / tiles.height;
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
    this.inTurn = oneAtATime();
    this.hovers = 0;
    this.grid.element.addEventListener("pointermove", (event) => this.hover(event));
    this.grid.element.addEventListener("pointerleave", () => this.leave());
    this.grid.element.addEventListener("click", (event) => this.click(event));
  }

  /** @param {ArrayLike<number> | undefined} keys By tile. The highest comes first. */
  sortBy(keys) {
    if (keys) this.order.sort((a, b) => keys[b] - keys[a] || a - b);
  }

  /**
   * Takes new values. Maps keep their places, so that none moves from under the pointer.
   * @param {Run[]} runs @param {Maps[]} maps
   */
  follow(runs, maps) {
    [this.runs, this.maps] = [runs, maps];
    if (this.sort === "value") this.sortBy(maps[0].tiles.ranges.filter((_, i) => i % 2));
  }

  /** @param {number} cell */
  channelAt(cell) {
    return this.maps[0].tiles.channels[this.order[cell]];
  }

  /** @param {number} tile @param {Range} [own] Its scale, unless that is the layer's. */
  note(tile, own) {
    const { tiles, strength, sparsity } = this.maps[0];
    if (isVector(this.layer)) return decimal(tileValue(tiles, tile, 0));
    if (this.sort === "strength") return decimal(strength[tile]);
    if (this.sort === "sparsity") return `${Math.round(100 * sparsity[tile])}% zero`;
    if (!own) return undefined;
    const texts = [2, 3, 4, 5].map((digits) => own.map((end) => decimal(end, digits)));
    return (texts.find(([low, high]) => low !== high) ?? texts[0]).join(" to ");
  }

  /** @param {number} tile @returns {import("./grid.js").Cell} */
  cell(tile) {
    const { maps, index } = this;
    const { tiles, kinds } = maps[0];
    const own = maps.filter((each) => tile < each.tiles.channels.length);
    const shared = sharedScale(this.runs[0], index, maps);
    const scale = shared ?? channelScale(index, own, tile);
    const channel = tiles.channels[tile];
    const off = isOff(index, channel);
    return {
      images: own.map((each) => tileImage(each.tiles, tile, colourMap(view.colours), scale)),
      label: [channel, this.labels[channel]].join(" ").trim(),
      note: this.note(tile, shared ? undefined : scale),
      warning: isVector(this.layer) || off || this.runs[0].query.frame
        ? undefined
        : WARNINGS[kinds[tile]],
      isOff: off,
    };
  }

  leave() {
    ++this.hovers;
    hideTooltip();
    hideCard();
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
    const off = isOff(this.index, channel);
    const remark = off
      ? "off"
      : this.labels[channel] || (!isVector(layer) && WARNINGS[maps.kinds[tile]]);
    const place = `channel ${channel}${remark ? ` (${remark})` : ""}${at.length ? ` at ${at.join(", ")}` : ""}`;
    const rough = tileValue(
      tiles,
      tile,
      Math.floor(spot.y * tiles.height) * tiles.width + Math.floor(spot.x * tiles.width),
    );
    showTooltip(event, `≈ ${decimal(rough)}\n${place}`);
    outlineField(spot.part, nominalField(run, layer, at));
    // A frame of the camera is gone before its exact value would be read.
    if (!live || run.query.frame) return undefined;
    return this.inTurn(async () => {
      const { value, field, terms } = await ask("probe", {
        ...run.query,
        layer: this.index,
        channel,
        position,
      });
      if (hover !== this.hovers || !this.grid.element.isConnected) return;
      showTooltip(event, `${value}\n${place}`);
      outlineField(spot.part, field);
      if (!terms) hideCard();
      else
        showCard(event.clientY > 0.5 * innerHeight, ...termsCard(terms, Number(value), place, off));
    });
  }

  /** @param {MouseEvent} event */
  click(event) {
    const spot = this.grid.spotAt(event);
    if (!spot) return;
    const channel = this.channelAt(spot.cell);
    if (!live) update({ channel, overlay: 1 });
    else if (event.shiftKey) update({ changes: toggled(this.index, channel) });
    else update({ channel, at: positionAt(this.layer, this.maps[0], spot) });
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
    update({ channel: this.channelAt(cell), at: -1 });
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
      at: positionAt(this.layer, this.maps[0], {
        x: (x + 0.5) / tiles.width,
        y: (y + 0.5) / tiles.height,
      }),
    });
  }
}

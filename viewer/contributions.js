// A layer's channels in the order of what they gave to an explanation's target.
import { isOff, toggled } from "./changes.js";
import { Channels } from "./channels.js";
import { decimal, showTooltip } from "./dom.js";
import { update } from "./view.js";

/** @param {number} drop */
function signed(drop) {
  return `${drop > 0 ? "+" : ""}${decimal(drop, Math.abs(drop) < 1 ? 2 : 3)}`;
}

export class Contributions extends Channels {
  /** @param {ConstructorParameters<typeof Channels>} layout */
  constructor(...layout) {
    super(...layout);
    /** @type {Float32Array | undefined} */
    this.drops = undefined;
    this.sortBy(this.maps[0].strength);
  }

  /** @param {Float32Array | undefined} drops By channel, what the target loses without it. */
  rank(drops) {
    this.drops = drops;
    if (drops)
      this.sortBy(Float32Array.from(this.maps[0].tiles.channels, (channel) => drops[channel]));
  }

  /** @param {number} tile */
  note(tile) {
    return this.drops ? signed(this.drops[this.maps[0].tiles.channels[tile]]) : "";
  }

  /** @param {PointerEvent} event */
  hover(event) {
    const spot = this.grid.spotAt(event);
    if (!spot) return this.leave();
    const channel = this.channelAt(spot.cell);
    const gave = this.drops ? ` gave ${signed(this.drops[channel])}` : "";
    const action = isOff(this.index, channel) ? "on again" : "off";
    return showTooltip(event, `channel ${channel}${gave}\nClick to switch it ${action}`);
  }

  /** @param {MouseEvent} event */
  click(event) {
    const spot = this.grid.spotAt(event);
    if (!spot) return;
    const channel = this.channelAt(spot.cell);
    update({ channel, changes: toggled(this.index, channel) });
    this.hover(/** @type {PointerEvent} */ (event));
  }
}

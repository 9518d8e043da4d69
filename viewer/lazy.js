// Long pages of canvases.
import { html } from "./dom.js";
import { freshContext } from "./paint.js";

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

  /** For when what they show has changed, but not their layout. */
  repaint() {
    for (const canvas of this.painted) this.painters.get(canvas)?.();
  }

  /** @param {HTMLCanvasElement} canvas */
  paint(canvas) {
    if (!this.painted.has(canvas)) this.painters.get(canvas)?.();
    this.painted.add(canvas);
  }

  /** @param {HTMLCanvasElement} canvas */
  free(canvas) {
    if (canvas.width) canvas.width = 0;
    this.painted.delete(canvas);
  }

  clear() {
    this.observer.disconnect();
    this.earlier = [...this.painters.keys()];
    this.painters.clear();
    this.painted.clear();
  }
}

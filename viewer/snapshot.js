// Saves what the page shows as a PNG, with the parts that are scrolled out of sight.
import { html, svg } from "./dom.js";

/** Browsers refuse larger canvases. */
const LONGEST_SIDE = 16000;

/**
 * The page as an SVG that holds its HTML, with pictures for its canvases.
 * @param {number} width @param {number} height
 */
function frozenPage(width, height) {
  const copy = /** @type {HTMLElement} */ (document.body.cloneNode(true));
  const originals = document.body.querySelectorAll("canvas");
  copy.querySelectorAll("canvas").forEach((canvas, i) => {
    const { className, style, hidden } = canvas;
    canvas.replaceWith(
      html("img", {
        class: className,
        style: style.cssText,
        hidden,
        src: originals[i].toDataURL(),
      }),
    );
  });
  for (const extra of copy.querySelectorAll("script, noscript, .tooltip, .error")) extra.remove();
  const style = html("style", {}, document.querySelector("style")?.textContent);
  return new XMLSerializer().serializeToString(
    svg(
      "svg",
      { width, height, "data-theme": document.documentElement.dataset.theme },
      svg("foreignObject", { width, height }, style, copy),
    ),
  );
}

/** @param {string} name @param {import("./lazy.js").LazyCanvases} canvases */
export async function saveSnapshot(name, canvases) {
  const scrolled = canvases.scroller.scrollTop;
  document.body.classList.add("whole");
  canvases.paintVisible();
  const { offsetWidth: width, offsetHeight: height } = document.body;
  const drawing = frozenPage(width, height);
  document.body.classList.remove("whole");
  canvases.scroller.scrollTop = scrolled;

  const image = html("img", { src: `data:image/svg+xml,${encodeURIComponent(drawing)}` });
  await image.decode();
  const scale = Math.min(devicePixelRatio, LONGEST_SIDE / height);
  const canvas = html("canvas", {
    width: Math.round(width * scale),
    height: Math.round(height * scale),
  });
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  const file = await new Promise((resolve) => canvas.toBlob(resolve));
  const href = URL.createObjectURL(file);
  html("a", { href, download: `${name.replace(/[^\w.-]+/g, "_")}.png` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

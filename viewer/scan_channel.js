// One channel of a scan: its card in the grid, and its close-up.
import { button, decimal, facts, html } from "./dom.js";
import { scan } from "./scan_data.js";

/** @typedef {import("./scan_data.js").Channel} Channel */
/** @typedef {import("./scan_data.js").Crop} Crop */
/** @typedef {import("./scan_data.js").Layer} Layer */

/** @param {number} share */
const percent = (share) => `${100 * share}%`;
/** @param {number} value */
const figure = (value) => (Number.isFinite(value) ? decimal(value) : "–");
/** @param {number} share */
export const wholePercent = (share) => (Number.isNaN(share) ? "–" : `${Math.round(100 * share)}%`);

/**
 * The box, as large as fits a square.
 * @param {Crop} crop @param {Node[]} over
 */
function cropped({ address, size, scaled = size, fit = "fill", box: [y, x, height, width] }, ...over) {
  const [top, left] = [y + (scaled[0] - size[0]) / 2, x + (scaled[1] - size[1]) / 2];
  const side = Math.max(height, width);
  if (side === 0) return html("div", { class: "tile" });
  const picture = html("img", {
    src: address,
    alt: "",
    loading: "lazy",
    class: side < 52 && "pixels",
    style: `top: ${percent(-top / height)}; left: ${percent(-left / width)};
      height: ${percent(scaled[0] / height)}; width: ${percent(scaled[1] / width)}; object-fit: ${fit}`,
    error: () => {
      picture.remove();
      document.body.classList.add("lacks-pictures");
    },
  });
  const shape = `height: ${percent(height / side)}; width: ${percent(width / side)}`;
  return html("div", { class: "tile" }, html("div", { style: shape }, picture, ...over));
}

/**
 * The whole picture, with the box marked.
 * @param {Crop} crop
 */
function marked(crop) {
  const { size, box: [top, left, height, width] } = crop;
  const style = `top: ${percent(top / size[0])}; left: ${percent(left / size[1])};
    height: ${percent(height / size[0])}; width: ${percent(width / size[1])}`;
  return cropped({ ...crop, box: [0, 0, ...size] }, html("div", { class: "box", style }));
}

/** @param {(Crop | undefined)[]} crops */
function block(crops) {
  const style = `grid-template-columns: repeat(${Math.ceil(Math.sqrt(scan.top))}, 1fr)`;
  const tiles = Array.from({ length: scan.top }, (_, rank) => crops[rank]);
  return html(
    "div",
    { class: "block", style },
    ...tiles.map((crop) => (crop ? cropped(crop) : html("div", { class: "tile" }))),
  );
}

/** @param {Channel} channel */
function chips({ flags, selectivity, classes }) {
  const best = selectivity > 0 && `${classes[0].name} ${selectivity.toFixed(2)}`;
  return [
    ...flags.map((flag) => html("span", { class: "chip warning" }, flag)),
    best && html("span", { class: "chip clipped", title: `Best class and selectivity: ${best}` }, best),
  ];
}

/** @param {Layer} layer @param {Channel} channel */
export function channelCard(layer, channel) {
  const hits = channel.hits();
  const projected = hits.some((hit) => hit.projection);
  return html(
    "button",
    {
      class: `channel card stack${projected ? " paired" : ""}`,
      "aria-label": `Channel ${channel.number}`,
      click: () => openChannel(layer, channel),
    },
    html("div", { class: "line" }, html("b", { class: "number" }, String(channel.number)), ...chips(channel)),
    html(
      "div",
      { class: "blocks" },
      block(hits.map((hit) => hit.patch)),
      projected && block(hits.map((hit) => hit.projection)),
    ),
    html("div", { class: "muted" }, `peak ${figure(channel.peak)} · ${wholePercent(channel.sparsity)} zero`),
  );
}

/** @param {Channel} channel */
function classBars({ classes }) {
  const most = Math.max(...classes.map(({ mean }) => Math.abs(mean))) || 1;
  const rows = classes.flatMap(({ name, mean }) => [
    html("span", { class: "clipped", title: name }, name),
    html("span", { class: "bar" }, html("i", { style: `width: ${percent(Math.abs(mean) / most)}` })),
    html("span", { class: "muted" }, figure(mean)),
  ]);
  const title = classes.length < scan.classes.length ? "Mean in its best classes" : "Mean by class";
  const bars = html("div", { class: "classes" }, ...rows);
  return html("section", { class: "stack" }, html("h3", {}, title), bars);
}

/** @param {Layer} layer @param {Channel} channel */
function openChannel(layer, channel) {
  const hits = channel.hits().map(({ value, name, source, patch, projection }) =>
    html(
      "figure",
      { class: "hit" },
      html("div", { class: "blocks" }, marked(source), cropped(patch), projection && cropped(projection)),
      html(
        "figcaption",
        { class: "line" },
        html("b", {}, figure(value)),
        html("a", { class: "clipped", href: source.address, title: name }, name),
      ),
    ),
  );
  /** @type {HTMLDialogElement} */
  const dialog = html(
    "dialog",
    { close: () => dialog.remove(), click: (event) => event.target === dialog && dialog.close() },
    html(
      "div",
      { class: "close-up stack" },
      html(
        "div",
        { class: "line" },
        html("h2", {}, `${layer.name} · channel ${channel.number}`),
        ...chips(channel),
        html("span", { class: "grows" }),
        button("Close", () => dialog.close()),
      ),
      facts({
        Peak: figure(channel.peak),
        Mean: figure(channel.mean),
        Deviation: figure(channel.deviation),
        Zero: wholePercent(channel.sparsity),
        Selectivity: !Number.isNaN(channel.selectivity) && channel.selectivity.toFixed(2),
      }),
      html("div", { class: "hits" }, ...hits),
      !hits.length && html("p", { class: "notice" }, "It never fires."),
      channel.classes.length > 1 && classBars(channel),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

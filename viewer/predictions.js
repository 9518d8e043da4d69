// The model's answer as a list, and the search for any other class.
import { button, html, setChildren } from "./dom.js";
import { showPicture } from "./paint.js";
import { live } from "./protocol.js";
import { chanceText, className, explain, isClear, targetOf } from "./targets.js";
import { changeDetector, view } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {{target: string, name: string, figure: string, share?: number, colour?: string}} Row
 */

const MOST_FOUND = 50;

/**
 * Keeps the buttons that are there, since one that is replaced under the pointer loses its click.
 * @param {HTMLElement} list @param {Row[]} rows
 */
function showRows(list, rows) {
  while (list.children.length > rows.length) list.lastChild?.remove();
  while (list.children.length < rows.length) {
    list.append(
      html(
        "button",
        {
          class: "line prediction",
          disabled: !live,
          click: (event) => explain(event.currentTarget.value),
        },
        html("i", { class: "swatch" }),
        html("span", { class: "clipped grows" }),
        html("span"),
      ),
    );
  }
  rows.forEach(({ target, name, figure, share = 0, colour }, i) => {
    const row = /** @type {HTMLButtonElement} */ (list.children[i]);
    const [swatch, label, number] = /** @type {HTMLElement[]} */ ([...row.children]);
    row.value = target;
    row.title = label.textContent = name;
    row.style.setProperty("--share", `${100 * share}%`);
    row.setAttribute("aria-pressed", String(target === view.explain));
    number.textContent = figure;
    swatch.hidden = !colour;
    swatch.style.background = colour ?? "";
  });
}

/**
 * Whole names come first, and then those with a word that starts so.
 * @param {Run} run @param {string} typed @returns {Row[]}
 */
function findClasses(run, typed) {
  const found = Array.from({ length: run.classes.count }, (_, index) => {
    const name = className(run, index).toLowerCase();
    const tests = [
      String(index) === typed || name.split(/, ?/).includes(typed),
      ` ${name}`.includes(` ${typed}`),
      name.includes(typed),
    ];
    return { index, rank: tests.indexOf(true) };
  });
  return found
    .filter(({ rank }) => rank >= 0)
    .sort((a, b) => a.rank - b.rank)
    .slice(0, MOST_FOUND)
    .map(({ index }) => ({
      target: targetOf({ layer: -1, index }),
      name: className(run, index),
      figure: `#${index}`,
    }));
}

/** @type {Run[]} */
let shown = [];
const lists = [html("div", { class: "classes" }), html("div", { class: "classes second" })];
const nothing = html("p", { class: "muted" });
const before = html("p", { class: "muted hint before" });
const outputs = html("div", { class: "halves outputs" });
const outputCanvases = [html("canvas"), html("canvas")];
const explainAll = button("Explain the output", () => explain(targetOf({ layer: -1, index: -1 })));
export const classSearch = html("input", {
  type: "search",
  placeholder: "Find a class to explain",
  "aria-label": "Find a class",
  input: () => showPredictions(shown),
  keydown: (event) => {
    if (event.key === "Enter") lists[0].querySelector("button")?.click();
  },
});
export const predictions = html(
  "section",
  { class: "stack predictions" },
  html(
    "div",
    { class: "line" },
    html("h3", { class: "grows" }, "Answer"),
    live && html("span", { class: "muted hint invites" }, "click for an explanation"),
  ),
  html("div", { class: "halves" }, ...lists),
  nothing,
  before,
  outputs,
  live && classSearch,
  live && explainAll,
);
const targetChanged = changeDetector();

/** @param {Run[]} runs */
export function showPredictions(runs) {
  shown = runs;
  const [run] = runs;
  if (targetChanged(view.explain)) classSearch.value = "";
  const typed = classSearch.value.trim().toLowerCase();
  const rows = typed
    ? [findClasses(run, typed)]
    : runs.map((each) =>
        each.predictions.map((prediction) => ({
          target: targetOf(prediction),
          name: prediction.name,
          figure: chanceText(prediction),
          share: prediction.probability,
          colour: prediction.colour && (isClear(prediction) ? "none" : `rgb(${prediction.colour})`),
        })),
      );
  lists.forEach((list, i) => {
    list.hidden = !rows[i];
    showRows(list, rows[i] ?? []);
  });
  const isEmpty = !rows[0].length;
  const absence = typed
    ? "No class has that name or number."
    : run.task === "boxes" && "It finds nothing.";
  nothing.textContent = (isEmpty && absence) || run.values;
  nothing.hidden = !nothing.textContent;
  const earlier = run.before?.predictions.slice(0, run.task === "classes" ? 1 : 3) ?? [];
  const words = earlier.map((each) => `${each.name} ${chanceText(each)}`);
  before.textContent = `Before the changes: ${words.join(", ")}`;
  before.hidden = !earlier.length;
  setChildren(
    outputs,
    ...runs.map(({ output }, i) => output && showPicture(outputCanvases[i], output, 0, 0)),
  );
  outputs.hidden = !run.output;
  classSearch.hidden = !run.classes.count;
  explainAll.hidden = run.classes.count > 0;
  predictions.classList.toggle("empty", isEmpty);
  predictions.hidden = !run.name || (!run.predictions.length && !run.values && !run.classes.count);
}

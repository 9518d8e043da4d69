// Where a classifier is wrong: its accuracy, its confusions, and what it looked at.
import { counted, html } from "./dom.js";
import { scan } from "./scan_data.js";

/** @typedef {import("./scan_data.js").Answers} Answers */

const MOST_COLUMNS = 30;
const MOST_CONFUSIONS = 20;

/** @param {import("./scan_data.js").Figure | undefined} figure @param {string} alt */
export function figureView(figure, alt) {
  return figure && html("a", { class: "figure", href: figure.file }, html("img", { src: figure.file, alt }));
}

/** @param {Answers} answers */
function matrix({ columns, sizes, cells }) {
  const counts = new Map(cells.map(([row, column, count]) => [row * columns.length + column, count]));
  /** @param {string} name @param {string} scope */
  const heading = (name, scope) =>
    html("th", { scope, title: name }, html("div", { class: "clipped" }, name));
  const rows = sizes.map((size, row) => {
    const entries = columns.map((name, column) => {
      const count = counts.get(row * columns.length + column) ?? 0;
      const style = `--share: ${count && 12 + (48 * count) / size}%`;
      const title = `${columns[row]} taken for ${name}`;
      const kind = row === column ? "right" : "wrong";
      return html("td", { class: kind, style, title }, count > 0 && String(count));
    });
    const share = size ? `${((100 * (counts.get(row * columns.length + row) ?? 0)) / size).toFixed(1)}%` : "–";
    return html("tr", {}, heading(columns[row], "row"), ...entries, html("td", { class: "muted" }, share));
  });
  const corner = html("td", { class: "muted" }, "true \\ predicted");
  const top = html("tr", {}, corner, ...columns.map((name) => heading(name, "col")));
  return html("table", { class: "confusion", "aria-label": "Confusion matrix" }, top, ...rows);
}

/** @param {Answers} answers */
function commonest({ columns, sizes, cells }) {
  const wrong = cells.filter(([row, column]) => row !== column).sort((a, b) => b[2] - a[2]);
  const lines = wrong
    .slice(0, MOST_CONFUSIONS)
    .map(([row, column, count]) => `${columns[row]} taken for ${columns[column]}: ${count} of ${sizes[row]}`);
  return html("ul", {}, ...lines.map((line) => html("li", {}, line)));
}

/** @param {Answers} answers */
function mistakeList({ mistakes }) {
  const rows = mistakes.map(([name, address, answer, probability]) =>
    html(
      "li",
      {},
      html("a", { href: `./${scan.way}/${address}` }, name),
      html("span", { class: "muted" }, answer ? ` ${answer}, ${(100 * probability).toFixed(1)}%` : " not finite"),
    ),
  );
  const title = `The ${counted(rows.length, "surest mistake")} by name`;
  return html("details", { class: "finding" }, html("summary", {}, title), html("ul", {}, ...rows));
}

/** @param {Answers} answers */
export function answersView(answers) {
  return [
    html("h2", {}, `Accuracy ${answers.headline}`),
    html("p", { class: "muted" }, `Folders are matched to classes ${answers.matching}.`),
    answers.columns.length <= MOST_COLUMNS ? matrix(answers) : commonest(answers),
    figureView(answers.mistakesFigure, "The surest mistakes, with their CAMs"),
    answers.mistakes.length > 0 && mistakeList(answers),
    figureView(answers.classesFigure, "Each class's mean CAM"),
  ];
}

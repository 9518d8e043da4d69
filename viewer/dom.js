// Elements, widgets and number formats that every page shares. Strings only ever become text nodes.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function listens to the event of that name.
 * @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  setChildren(element, ...children);
  return element;
}

/** @param {Element} element @param {Child[]} children */
export function setChildren(element, ...children) {
  element.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * What the program put into the page.
 * @returns {any}
 */
export function pageData() {
  return JSON.parse(document.getElementById("page-data")?.textContent ?? "null");
}

/**
 * Reading a style makes the browser bring all styles up to date.
 * @type {Record<string, string>}
 */
const themeValues = {};

/**
 * One of common.css's variables.
 * @param {string} name
 */
export function themeValue(name) {
  const root = document.documentElement;
  const key = `${root.dataset.theme} ${name}`;
  if (!themeValues[key])
    themeValues[key] = getComputedStyle(root).getPropertyValue(`--${name}`).trim();
  return themeValues[key];
}

/** @param {string} theme "light", "dark", or "" for the system's. */
export function setTheme(theme) {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const { dataset } = document.documentElement;
  if (dataset.theme !== (theme || system)) dataset.theme = theme || system;
}

export function otherTheme() {
  return document.documentElement.dataset.theme === "dark" ? "light" : "dark";
}

/** @param {string} label @param {() => unknown} click @param {Attributes} attributes */
export function button(label, click, attributes = {}) {
  return html("button", { class: "button", click, ...attributes }, label);
}

/**
 * A row of buttons, of which one is pressed.
 * @param {string[]} choices @param {string} chosen @param {(choice: string) => void} choose
 */
export function segments(choices, chosen, choose) {
  const buttons = choices.map((choice) =>
    html(
      "button",
      { "aria-pressed": String(choice === chosen), click: () => choose(choice) },
      choice,
    ),
  );
  return html("div", { class: "segments" }, ...buttons);
}

/**
 * @param {string} label @param {(string | string[])[]} choices Each may be a value and its text.
 * @param {string} chosen @param {(choice: string) => void} choose
 */
export function menu(label, choices, chosen, choose) {
  const options = choices.map((choice) => {
    const [value, text] = typeof choice === "string" ? [choice, choice] : choice;
    return html("option", { value, selected: value === chosen }, text);
  });
  const select = html("select", { "aria-label": label }, ...options);
  select.addEventListener("change", () => choose(select.value));
  return html("label", { class: "field" }, label, select);
}

/**
 * Headed figures. Those without a value are left out.
 * @param {Record<string, Child>} entries
 */
export function facts(entries) {
  const shown = Object.entries(entries).filter(([, value]) => value);
  return html(
    "dl",
    { class: "facts" },
    ...shown.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );
}

const tooltip = html("div", { class: "tooltip", role: "tooltip", hidden: true });

/** @param {{clientX: number, clientY: number}} near @param {string} text */
export function showTooltip({ clientX, clientY }, text) {
  if (!tooltip.isConnected) document.body.append(tooltip);
  tooltip.textContent = text;
  tooltip.hidden = false;
  const below = clientY + 18 + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(4, Math.min(clientX + 14, innerWidth - tooltip.offsetWidth - 8))}px`;
  tooltip.style.top = `${below ? clientY + 18 : clientY - tooltip.offsetHeight - 10}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}

export function hideError() {
  document.querySelector(".error")?.remove();
}

/** @param {unknown} error */
export function showError(error) {
  hideError();
  document.body.append(
    html(
      "div",
      { class: "error", role: "alert" },
      html("span", {}, error instanceof Error ? error.message : String(error)),
      html("button", { "aria-label": "Dismiss", click: hideError }, "✕"),
    ),
  );
}

/**
 * 25,557,032 as "25.6 M".
 * @param {number} count
 */
export function compact(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, count * 1.0005)) / 3));
  return power
    ? `${Number((count / 1000 ** power).toPrecision(3))} ${" kMGT"[power]}`
    : String(count);
}

/**
 * With a true minus sign.
 * @param {number} value
 */
export function decimal(value, digits = 3) {
  return String(Number(value.toPrecision(digits))).replace(/^-/, "−");
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

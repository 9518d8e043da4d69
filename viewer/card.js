// A large tooltip that floats over the layers, clear of the pointer.
import { html, setChildren } from "./dom.js";

export const card = html("div", { class: "card stack floating", hidden: true });

/** @param {boolean} atTop @param {import("./dom.js").Child[]} children */
export function showCard(atTop, ...children) {
  setChildren(card, ...children);
  card.classList.toggle("at-top", atTop);
  card.hidden = false;
}

export function hideCard() {
  card.hidden = true;
}

/** The width that its contents may have. */
export function cardRoom() {
  return (card.parentElement?.clientWidth ?? 0) - 72;
}

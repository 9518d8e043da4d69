// The keyboard, and the list of what it does.
import { html } from "./dom.js";

/** @typedef {{keys: string[], label: string, help: string, act: (key: string) => unknown}} Shortcut */

/**
 * Starts listening, and returns the dialog that lists the keys.
 * @param {Shortcut[]} shortcuts
 */
export function listenToKeys(shortcuts) {
  const dialog = html(
    "dialog",
    { "aria-label": "Keys" },
    html("h2", {}, "Keys"),
    html(
      "div",
      { class: "keys" },
      ...shortcuts.flatMap(({ label, help }) => [html("kbd", {}, label), html("span", {}, help)]),
    ),
  );
  dialog.addEventListener("click", () => dialog.close());
  addEventListener("keydown", (event) => {
    const target = /** @type {Element} */ (event.target);
    // Fields keep their keys, and so does a button that the keyboard has reached.
    const taken = target.matches("input, select")
      ? event.key !== "Escape"
      : event.key === "Enter" && target.matches("button:focus-visible");
    const pressed = event.ctrlKey || event.metaKey ? `Ctrl+${event.key}` : event.key;
    const shortcut = shortcuts.find(({ keys }) => keys.includes(pressed));
    if (!shortcut || taken || dialog.open || event.altKey) return;
    event.preventDefault();
    shortcut.act(event.key);
  });
  return dialog;
}

// Keeps one gesture from acting twice, or from acting on a button that has just replaced another.

import { $$ } from "./dom.js";

const SWAP_DELAY_MS = 700;
// A cancelled navigation fires no event, so the form is unlocked by a timer.
const SUBMIT_TIMEOUT_MS = 10_000;
const CONTROLS = "button, a, summary";

const swappedButtons = new Map();
const getCommand = ({ dataset }) => [dataset.do, dataset.action, dataset.dialog].join();

// Calls `updatePanel`, then disables for SWAP_DELAY_MS each button in `panel` whose command it changed.
export function guardSwappedButtons(panel, updatePanel) {
  const previousCommands = $$("button", panel).map((button) => [button, getCommand(button)]);
  updatePanel();
  for (const [button, command] of previousCommands) {
    if (getCommand(button) !== command) {
      clearTimeout(swappedButtons.get(button));
      swappedButtons.set(button, setTimeout(enableButton, SWAP_DELAY_MS, button));
    }
    if (swappedButtons.has(button)) button.ariaDisabled = "true";
  }
}

function enableButton(button) {
  swappedButtons.delete(button);
  button.ariaDisabled = null;
}

function cancelEvent(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

// A shortcut's click is synthetic. It names its command, so it is never ambiguous.
addEventListener("click", (event) => {
  const control = event.isTrusted && event.target.closest(CONTROLS);
  if (control && (event.detail > 1 || swappedButtons.has(control))) cancelEvent(event);
}, { capture: true });

addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.closest(CONTROLS)) cancelEvent(event);
}, { capture: true });

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  if (form.ariaBusy) return cancelEvent(event);
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), SUBMIT_TIMEOUT_MS);
});

addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const form of $$("form[aria-busy]")) form.ariaBusy = null;
});

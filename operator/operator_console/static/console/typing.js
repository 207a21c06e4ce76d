// Pauses the room while an operator types. The pause expires on the hub unless it is renewed.

import { post } from "./hub.js";

// Release the pause after this many seconds without input.
const IDLE_TIMEOUT_SECONDS = 45;

export class TypingPause {
  #typedAt = 0;
  #timer = null;
  #requestQueue = Promise.resolve();

  constructor(ttlSeconds) {
    this.ttlSeconds = ttlSeconds;
    addEventListener("pagehide", () => this.#timer && post("typing", { typing: false }, { keepalive: true }));
  }

  renew() {
    this.#typedAt = Date.now();
    if (this.#timer) return;
    const renewIfActive = () => (Date.now() - this.#typedAt < IDLE_TIMEOUT_SECONDS * 1000 ? this.#sendTyping(true) : this.release());
    this.#timer = setInterval(renewIfActive, (this.ttlSeconds * 1000) / 3);
    renewIfActive();
  }

  release() {
    if (!this.#timer) return;
    clearInterval(this.#timer);
    this.#timer = null;
    this.#sendTyping(false);
  }

  // In order, so that a slow renewal cannot undo the release.
  #sendTyping(typing) {
    this.#requestQueue = this.#requestQueue.catch(() => {}).then(() => post("typing", { typing }));
  }
}

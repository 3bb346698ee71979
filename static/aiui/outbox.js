/** @import { Send, StorageLike } from "./client.js" */

/** The sends that the server has not confirmed, oldest first. */
export class Outbox {
  /** @type {Send[]} */
  sends = [];
  #storage;
  #key;

  /** @param {StorageLike | undefined} storage @param {string} key */
  constructor(storage, key) {
    this.#storage = storage;
    this.#key = key;
    this.#store((stored) => (this.sends = stored));
  }

  /** @param {(sends: Send[]) => Send[]} change */
  update(change) {
    this.sends = change(this.sends);
    this.#store(change);
  }

  /** Other tabs share the key, so a change starts from what is stored. @param {(sends: Send[]) => Send[]} change */
  #store(change) {
    try {
      const sends = change(JSON.parse(this.#storage?.getItem(this.#key) ?? "[]"));
      if (sends.length) this.#storage?.setItem(this.#key, JSON.stringify(sends));
      else this.#storage?.removeItem(this.#key);
    } catch {
      // Storage is full or blocked: the sends still go out from memory.
    }
  }
}

/** @import { Send, StorageLike } from "./client.js" */

export const MAX_MESSAGE_CHARS = 100_000;

/** The server counts code points, which take one or two units each. @param {string} text */
export const isTooLong = (text) =>
  [...text.slice(0, 2 * MAX_MESSAGE_CHARS + 1)].length > MAX_MESSAGE_CHARS;

// Plain http has no crypto.randomUUID.
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");

/** The sends that the server has not confirmed, oldest first. */
export class Outbox {
  /** @type {Send[]} */
  sends = [];
  /** The sessions in which a send is on the wire and awaits its answer. */
  posted = new Set();
  #storage;
  #key;

  /** @param {StorageLike | undefined} storage @param {string} key */
  constructor(storage, key) {
    this.#storage = storage;
    this.#key = key;
    this.#store((stored) => (this.sends = stored));
  }

  /** @param {Send} send */
  add(send) {
    this.#update((sends) => [...sends, send]);
  }

  /** @param {string | null} sessionId */
  markStopped(sessionId) {
    this.#update((sends) =>
      sends.map((send) => (send.session_id === sessionId ? { ...send, stop: true } : send)),
    );
  }

  /** Removes the sends of these ids, and returns the newest. @param {unknown[]} clientIds */
  take(clientIds) {
    const send = this.sends.findLast((send) => clientIds.includes(send.client_id));
    if (send) this.#update((sends) => sends.filter((one) => !clientIds.includes(one.client_id)));
    return send;
  }

  /** The oldest send of each session with none on the wire. @param {string | null} busySession */
  *due(busySession) {
    for (const { stop, ...send } of this.sends) {
      if (send.session_id === busySession || this.posted.has(send.session_id)) continue;
      this.posted.add(send.session_id);
      yield send;
    }
  }

  /** @param {(sends: Send[]) => Send[]} change */
  #update(change) {
    this.sends = change(this.sends);
    this.#store(change);
  }

  /** @param {(sends: Send[]) => Send[]} change */
  #store(change) {
    try {
      // Other tabs share the key, so a change starts from what is stored.
      const sends = change(JSON.parse(this.#storage?.getItem(this.#key) ?? "[]"));
      if (sends.length) this.#storage?.setItem(this.#key, JSON.stringify(sends));
      else this.#storage?.removeItem(this.#key);
    } catch {
      // Storage is full or blocked: the sends still go out from memory.
    }
  }
}

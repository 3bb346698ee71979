/** What the user has typed and attached in one session, but not sent. It outlives the page. */
export class Draft {
  #store;
  #sessionId;

  constructor(store, sessionId) {
    this.#store = store;
    this.#sessionId = sessionId;
    const { text = "", files = [] } = store.get(this.#key) ?? {};
    this.text = text;
    this.uploads = files.map(uploaded);
  }

  get #key() {
    return `draft:${this.#sessionId ?? ""}`;
  }

  get files() {
    return this.uploads.map((upload) => upload.file).filter(Boolean);
  }

  save() {
    const { text, files } = this;
    this.#store.set(this.#key, text || files.length ? { text, files } : null);
  }

  moveTo(sessionId) {
    this.#store.set(this.#key, null);
    this.#sessionId = sessionId;
    this.save();
  }
}

/** An upload has `file` once the server has it, `error` if it failed, else `progress`. */
export const uploaded = (file) => ({ name: file.filename, file });

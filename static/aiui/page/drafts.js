// What the user has typed, attached or rewritten in each chat, but not sent. Tabs share it.
// A file is the server's record with its `session`, or has only a `key`, `filename` and `error`.

const EMPTY = { text: "", files: [], edits: {} };

export const joinTexts = (...texts) => texts.filter(Boolean).join("\n\n");

export class Drafts {
  #ui;

  constructor(ui) {
    this.#ui = ui;
    ui.store.watch(() => ui.emit("drafts"), ui.signal);
  }

  #key(id) {
    const { agent } = this.#ui.root.dataset;
    return `draft:${id ?? (agent && `@${agent}`)}`;
  }

  /** `id` is a session's, or null for a new chat. */
  get(id = this.#ui.state.sessionId) {
    return { ...EMPTY, ...this.#ui.store.get(this.#key(id)) };
  }

  set(change, id = this.#ui.state.sessionId) {
    const draft = { ...this.get(id), ...change };
    const used = draft.text || draft.files.length || Object.keys(draft.edits).length;
    this.#ui.store.set(this.#key(id), used ? draft : null);
    this.#ui.emit("drafts");
  }

  edits() {
    return this.get().edits;
  }

  setEdit(messageId, text, id) {
    const edits = { ...this.get(id).edits, [messageId]: text };
    if (text === null) delete edits[messageId];
    this.set({ edits }, id);
  }

  /** An upload belongs to one session, so those of a second must be attached again. */
  prepend(text, added, id) {
    const draft = this.get(id);
    const all = [...added, ...draft.files];
    const session = id ?? all.find((file) => file.session)?.session;
    const files = all.map((file) =>
      (file.session ?? session) === session ? file : this.#lost(file),
    );
    this.set({ text: joinTexts(text, draft.text), files }, id);
  }

  /** For a chat that is not stored, or no longer: only the new chat's draft can be reached. */
  moveToNew(id, keepsFiles) {
    const { text, files, edits } = this.get(id);
    this.set(EMPTY, id);
    const kept = keepsFiles ? files : files.map((file) => this.#lost(file));
    this.prepend(joinTexts(text, ...Object.values(edits)), kept, null);
  }

  #lost({ id, key = id, filename }) {
    return { key, filename, error: this.#ui.texts.attachAgain };
  }
}

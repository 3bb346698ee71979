/** @import * as api from "./client.js" */
/** @import { ClientFrame, Message, RunFrame, ServerFrame } from "./frames.js" */
import { Connection } from "./connection.js";
import { advance, isLive } from "./fold.js";
import { isTooLong, Outbox, randomId } from "./outbox.js";

export { MAX_MESSAGE_CHARS } from "./outbox.js";

const RESUBSCRIBE_MS = 3000;

/** @type {never[]} */
const NONE = [];

/** client.d.ts documents the public members. @implements {api.ChatClient} */
export class ChatClient {
  /** @type {api.ChatState} */
  #state = {
    connection: "connecting",
    sessionId: null,
    title: "",
    messages: NONE,
    hasMore: false,
    running: false,
    outbox: NONE,
    pendingElements: NONE,
    error: null,
  };
  #subscribers = new Set();
  #listeners = new Set();
  #seq = 0;
  /** False while a snapshot is awaited. */
  #synced = true;
  /** Stops and answers, repeated on each connection until they have had their effect.
   * @type {(ClientFrame & {run_id: string})[]} */
  #commands = [];
  #options;
  #outbox;
  #connection;

  /** @param {api.Options} options */
  constructor(options = {}) {
    this.#options = options;
    this.#connection = new Connection({
      ...options,
      onFrame: (frame) => this.#receive(frame),
      onState: (connection) => {
        this.#outbox.posted.clear();
        this.#subscribe(this.#state.sessionId);
        for (const command of this.#commands) this.#connection.send(command);
        this.#set({ connection });
      },
    });
    const { storage, storageKey = `aiui.outbox:${this.#connection.root}` } = options;
    this.#outbox = new Outbox(storage, storageKey);
    this.open(options.sessionId ?? null);
  }

  getSnapshot = () => this.#state;

  /** @type {api.ChatClient["subscribe"]} */
  subscribe = (subscriber) => {
    this.#subscribers.add(subscriber);
    return () => void this.#subscribers.delete(subscriber);
  };

  /** @type {api.ChatClient["onFrame"]} */
  onFrame(listener) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** @type {api.ChatClient["open"]} */
  open(sessionId) {
    const left = this.#state.sessionId;
    if (sessionId && sessionId === left) return this.#subscribe(sessionId);
    if (left && !this.#outbox.posted.has(left))
      this.#connection.send({ type: "unsubscribe", session_id: left });
    this.#outbox.posted.delete(sessionId);
    this.#subscribe(sessionId);
    this.#set({ sessionId, title: "", messages: NONE, hasMore: false, error: null });
  }

  ensureSession() {
    if (this.#state.sessionId) return this.#state.sessionId;
    const sessionId = randomId();
    this.open(sessionId);
    this.#synced = true; // It is empty, so its first send need not wait for the snapshot.
    return sessionId;
  }

  /** @type {api.ChatClient["send"]} */
  send({ content = "", attachmentIds, editOf, agent }) {
    const start = this.#start((agent ?? this.#options.agent) || undefined);
    const message = { content, attachment_ids: attachmentIds, edit_of: editOf };
    return this.#queue({ type: "chat", ...message, ...start });
  }

  /** @type {api.ChatClient["regenerate"]} */
  regenerate(messageId) {
    // With no agent named, the server asks the one that wrote the reply.
    return this.#queue({ type: "regenerate", message_id: messageId, ...this.#start() });
  }

  stop() {
    this.#outbox.markStopped(this.#state.sessionId);
    this.#abort(this.#state.messages.at(-1));
    this.#set({});
  }

  /** @type {api.ChatClient["answer"]} */
  answer(runId, partId, response) {
    if (this.#refusesLength(response)) return;
    this.#command({
      type: "ask_response",
      session_id: this.ensureSession(),
      run_id: runId,
      part_id: partId,
      response,
    });
  }

  async loadOlder() {
    const { sessionId, messages, hasMore } = this.#state;
    if (!hasMore) return NONE;
    const first = messages[0].message_id;
    const page = await this.#connection.read(`api/chat/history/${sessionId}?before=${first}`);
    if (this.#state.messages[0]?.message_id !== first) return NONE;
    this.#set({ messages: [...page.messages, ...this.#state.messages], hasMore: page.has_more });
    return page.messages;
  }

  close() {
    this.#connection.close();
    this.#set({ connection: "offline" });
  }

  /** @param {string} [agent] */
  #start(agent) {
    const context = this.#options.context || undefined;
    return { session_id: this.ensureSession(), client_id: randomId(), agent_name: agent, context };
  }

  /** @param {api.Send} send */
  #queue(send) {
    if (send.type !== "chat" || !this.#refusesLength(send.content, send)) {
      this.#outbox.add(send);
      // A new send mends no login that has ended.
      this.#set(this.#state.error?.code === "unauthenticated" ? {} : { error: null });
    }
    return send.client_id;
  }

  /** An oversized frame would close the socket at each retry. @param {api.Send} [refused] */
  #refusesLength(text = "", refused) {
    if (!isTooLong(text)) return false;
    /** @type {api.Refusal} */
    const error = {
      type: "error",
      code: "too_long",
      error: "A message may have at most 100,000 characters.",
      refused,
    };
    this.#set({ error }, error);
    return true;
  }

  /** @param {ClientFrame & {run_id: string}} command */
  #command(command) {
    this.#commands.push(command);
    this.#connection.send(command);
  }

  /** @param {Message} [reply] */
  #abort(reply) {
    if (reply && isLive(reply)) this.#command({ type: "chat_abort", run_id: reply.message_id });
  }

  /** @param {string | null} sessionId */
  #subscribe(sessionId) {
    this.#synced = !sessionId;
    if (sessionId) this.#connection.send({ type: "subscribe", session_id: sessionId });
  }

  /** Takes the sends that `frame` answers out of the outbox. @param {ServerFrame} frame */
  #settle(frame) {
    const messages =
      frame.type === "snapshot"
        ? frame.messages
        : frame.type === "run_started"
          ? [frame.message, frame.reply]
          : NONE;
    const ids = [frame, ...messages].map((one) => "client_id" in one && one.client_id);
    const send = this.#outbox.take(ids);
    if (!send) return;
    const isNewest = messages.slice(-2).some((message) => message.client_id === send.client_id);
    if (send.stop && isNewest) this.#abort(messages.at(-1));
    // Out of sight, a run's end goes unseen, so that session's next send waits until it is opened.
    if (send.session_id === this.#state.sessionId) this.#outbox.posted.delete(send.session_id);
    else this.#connection.send({ type: "unsubscribe", session_id: send.session_id });
    return send;
  }

  /** @param {ServerFrame} frame */
  #receive(frame) {
    const settled = this.#settle(frame);
    if (frame.type === "ask_response_ack" || (frame.type === "error" && !frame.client_id)) {
      this.#commands = this.#commands.filter(({ type }) => type !== "ask_response");
    }
    if (frame.type === "error") {
      if (frame.code === "no_active_run") return;
      if (frame.code === "unavailable" && !frame.client_id) {
        // The server may have given up on our subscription.
        setTimeout(() => this.#subscribe(this.#state.sessionId), RESUBSCRIBE_MS);
      }
      // A malformed session id gets no snapshot, and its sends should be refused, not kept waiting.
      if (frame.code === "invalid" && !frame.client_id) this.#synced = true;
      const error = { ...frame, refused: settled };
      return this.#set({ error }, error);
    }
    if (frame.type === "pong" || frame.session_id !== this.#state.sessionId) return;
    if (frame.type === "snapshot") {
      this.#synced = true;
      this.#seq = frame.seq;
      this.#set({ title: frame.title, messages: frame.messages, hasMore: frame.has_more }, frame);
      frame.messages.forEach((message) => this.#finish(message));
    } else if (frame.type === "session_deleted") {
      this.open(null);
      this.#set({}, frame);
    } else if (frame.type === "ask_response_ack") {
      this.#set({}, frame);
    } else if (!this.#synced || !this.#follow(frame)) {
      if (settled) this.#set({});
    }
  }

  /** Folds `frame` in if it is the next one, and says whether it was. @param {RunFrame} frame */
  #follow(frame) {
    const change = advance(this.#state, this.#seq, frame);
    if (change === "gap") this.#subscribe(frame.session_id);
    if (change === "gap" || change === "seen") return false;
    this.#seq = frame.seq;
    this.#set(change, frame);
    if (frame.type !== "run_started") this.#finish(change.messages[change.messages.length - 1]);
    else this.#finish(frame.truncated ? { ...frame.message, truncated: true } : frame.message);
    return true;
  }

  /** Once a message has ended, drops its commands and fetches what was cut. @param {Message} cut */
  async #finish(cut) {
    // A fetched copy of a live reply would not line up with `seq`.
    if (isLive(cut)) return;
    this.#commands = this.#commands.filter(({ run_id }) => run_id !== cut.message_id);
    if (!cut.truncated) return;
    const message = await this.#connection
      .read(`api/chat/messages/${cut.message_id}`)
      .catch(() => null);
    const { messages } = this.#state;
    const at = messages.findLastIndex(({ message_id }) => message_id === cut.message_id);
    if (message && at >= 0)
      this.#set({ messages: messages.with(at, message) }, { type: "message_loaded", message });
  }

  /** @param {Partial<api.ChatState>} change @param {api.Frame} [frame] */
  #set(change, frame) {
    const before = this.#state;
    const state = { ...before, ...change };
    const sends = this.#outbox.sends.filter((send) => send.session_id === state.sessionId);
    if (
      sends.length !== before.outbox.length ||
      sends.some((send, at) => send !== before.outbox[at])
    )
      state.outbox = sends;
    const reply = state.messages.at(-1);
    state.running = isLive(reply) || sends.length > 0;
    state.pendingElements = reply && isLive(reply) ? reply.elements : NONE;
    this.#state = state;
    if (state.connection === "online") {
      const busySession = !this.#synced || isLive(reply) ? state.sessionId : null;
      for (const send of this.#outbox.due(busySession)) this.#connection.send(send);
    }
    if (frame) for (const listener of this.#listeners) listener(frame);
    for (const subscriber of this.#subscribers) subscriber(this.#state);
  }
}

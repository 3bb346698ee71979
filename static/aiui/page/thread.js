// Keeps the messages on the page in step with the client. The server draws them;
// chat/rendering/live.py describes the patches.
import { isLive } from "../fold.js";
import { applyOps } from "../markdown.js";
import { keepToggles, morph, morphChildren, parse } from "./morph.js";
import { ignoreProblem } from "./ui.js";

const REFETCH_MS = 1500;
const SILENT_MS = 10_000;
// A browser walks all the parts of a reply to draw a change in one, so a long reply waits for more.
const MANY_PARTS = 50;
const WAIT_MS_PER_PART = 0.4;

export function thread(ui) {
  const { thread: list, older, main } = ui.refs;
  /** Live replies that missed a patch, such as one too big for the socket, and are fetched instead. */
  const cut = new Set();
  /** Frames whose patches have yet to be drawn. */
  const undrawn = [];
  let timer = 0;
  let loaded = list.hasChildNodes() || !ui.state.sessionId;

  /** One that was too big for the socket holds its place until it is fetched. */
  const htmlOf = ({ html, message_id: id }) =>
    html ?? ui.article(id)?.outerHTML ?? `<article data-message="${id}"></article>`;

  /** `messages` take the place of whatever came after the parent of the first. */
  function show(messages, hasMore) {
    const parent = messages[0]?.parent_id ? ui.article(messages[0].parent_id) : null;
    morphChildren(list, parse(messages.map(htmlOf).join("")), parent);
    if (!parent) older.hidden = !hasMore;
    cut.clear();
    undrawn.length = 0;
    const last = messages.at(-1);
    if (isLive(last) && !last.html) refetch(last.message_id);
    loaded = true;
    showEmpty();
    ui.emit("shown");
  }

  function showEmpty() {
    main.toggleAttribute("data-empty", loaded && !list.hasChildNodes() && !ui.state.outbox.length);
  }

  function redraw({ message_id, html }) {
    const node = ui.article(message_id);
    if (node) morph(node, parse(html).firstElementChild);
  }

  async function refetch(id) {
    if (cut.has(id)) return;
    cut.add(id);
    while (cut.has(id) && ui.state.connection === "online") {
      const began = performance.now();
      const message = await ui.read(`api/chat/messages/${id}?html=1`).catch(ignoreProblem);
      if (message && cut.has(id)) redraw(message);
      if (message && !isLive(message)) cut.delete(id);
      // The slower it is to draw, the less often it is asked for.
      const pause = Math.max(REFETCH_MS, 4 * (performance.now() - began));
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }

  function patch(message, { op, id, html, ops, status }) {
    const parts = message.querySelector(".aiui-parts");
    const part = parts.querySelector(`:scope > [data-part="${id}"]`);
    if (op === "text")
      return applyOps(part.matches(".aiui-md") ? part : part.querySelector(".aiui-md"), ops);
    if (op === "remove") return part.remove();
    const fresh = parse(html).firstElementChild;
    if (op === "status") {
      message.dataset.status = status;
      return message.querySelector(".aiui-footer").replaceWith(fresh);
    }
    if (part) morph(part, fresh);
    else parts.append(fresh);
    ui.emit("part", { node: part?.isConnected ? part : fresh, isNew: !part });
  }

  function draw() {
    clearTimeout(timer);
    timer = 0;
    for (const { run_id: id, html, truncated } of undrawn.splice(0)) {
      try {
        if (truncated) refetch(id);
        else if (!cut.has(id)) for (const one of html) patch(list.lastElementChild, one);
      } catch {
        // Something else has rewritten the reply, as a browser's page translation does.
        refetch(id);
      }
    }
  }

  ui.chat.onFrame((frame) => {
    if (frame.type === "snapshot") show(frame.messages, frame.has_more);
    else if (frame.type === "run_started") show([frame.message, frame.reply], false);
    else if (frame.type === "message_loaded") {
      cut.delete(frame.message.message_id);
      redraw(frame.message);
    } else if (frame.html || frame.truncated) {
      undrawn.push(frame);
      const { status, parts } = ui.state.messages.at(-1);
      if (status !== "running" || parts.length < MANY_PARTS) draw();
      else timer ||= setTimeout(draw, parts.length * WAIT_MS_PER_PART);
    }
  });

  // A reply that has been silent for a while says that it is still at work.
  let silence;
  ui.watch("messages", (messages) => {
    clearTimeout(silence);
    list.removeAttribute("data-silent");
    if (messages.at(-1)?.status !== "running") return;
    silence = setTimeout(() => list.setAttribute("data-silent", ""), SILENT_MS);
  });

  /** With no socket to bring a snapshot, history can still be read. */
  async function readWithoutSocket() {
    const { sessionId, connection } = ui.state;
    if (loaded || connection !== "offline") return;
    const page = await ui.read(`api/chat/history/${sessionId}?html=1`).catch(ignoreProblem);
    if (page && !loaded && sessionId === ui.state.sessionId) show(page.messages, page.has_more);
  }

  ui.on("opened", (id) => {
    show([], false);
    loaded = !id;
    showEmpty();
    readWithoutSocket();
  });
  ui.on("changed", redraw);
  ui.watch("connection", readWithoutSocket);

  ui.watch("outbox", showEmpty);

  keepToggles(list);
}

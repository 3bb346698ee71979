// The message box: drafts, Send and Stop.
import { chosenAgent } from "./agents.js";
import { Draft, uploaded } from "./drafts.js";
import { fit, submitOnEnter } from "./typing.js";
import { ignoreProblem } from "./ui.js";
import { uploads } from "./uploads.js";

/** An approval takes only its buttons, so that no stray message can allow a tool. */
const takesWords = (part) =>
  part.type === "question" && part.status === "open" && !part.tool_call_id;

export function composer(ui) {
  const { input, send, stop } = ui.refs;
  const drafts = new Map();
  const draftOf = (id) => drafts.get(id) ?? drafts.set(id, new Draft(ui.store, id)).get(id);
  let draft = draftOf(ui.state.sessionId);
  /** Enter was pressed while files were still on their way. */
  let waiting = false;
  /** A typed answer to a question, until the server has taken or refused it. */
  let answer = null;
  const tray = uploads(ui, () => draft, changed);

  function changed(which = draft) {
    which.save();
    if (which !== draft) return;
    if (input.value !== draft.text) input.value = draft.text;
    send.disabled = !draft.text.trim() && !draft.uploads.length;
    fit(input);
    tray.draw();
    if (waiting) submit();
  }

  function submit() {
    waiting = false;
    if (send.disabled) return;
    if (draft.uploads.some((upload) => upload.error)) return ui.warn(ui.texts.notAttached);
    waiting = draft.uploads.some((upload) => !upload.file);
    if (waiting) return;
    if (ui.needsAsgi) return ui.warn(ui.refs.wsgi.textContent);
    const { text: content, files } = draft;
    Object.assign(draft, { text: "", uploads: [] });
    changed();
    ui.warn();
    const reply = ui.state.messages.at(-1);
    const question = reply?.status === "paused" && reply.parts.find(takesWords);
    if (question && !files.length) {
      answer = { type: "chat", session_id: ui.state.sessionId, content };
      ui.chat.answer(reply.message_id, question.id, content);
    } else {
      ui.chat.send({ content, attachmentIds: files.map(({ id }) => id), agent: chosenAgent(ui) });
    }
    ui.emit("sent");
  }

  /** A message that the server refused goes back into the draft of its session. */
  async function restore({ session_id: id, content, attachment_ids: ids }) {
    const into = draftOf(id);
    into.text = [content, into.text].filter(Boolean).join("\n\n");
    changed(into);
    if (!ids?.length) return;
    const listed = await ui.read(`api/chat/attachments?session_id=${id}`).catch(ignoreProblem);
    into.uploads.unshift(
      ...(listed?.attachments ?? []).filter(({ id }) => ids.includes(id)).map(uploaded),
    );
    changed(into);
  }

  input.addEventListener("input", () => {
    draft.text = input.value;
    waiting = false;
    changed();
  });
  submitOnEnter(input);
  ui.action("send", () => {
    submit();
    ui.focusInput();
  });
  ui.action("starter", (button) => {
    draft.text = [button.value, draft.text].filter(Boolean).join("\n\n");
    const untouched = draft.text === button.value;
    changed();
    if (untouched) submit();
    ui.focusInput();
  });
  ui.action("stop", () => {
    ui.chat.stop();
    ui.focusInput();
  });
  ui.watch("running", (running) => (stop.hidden = !running));

  ui.on("named", (id) => {
    drafts.delete(null);
    drafts.set(id, draft);
    draft.moveTo(id);
  });
  ui.on("opened", (id) => {
    draft = draftOf(id);
    waiting = false;
    changed();
  });
  // Later, since a refusal can come from within `send`, before the session has its name here.
  ui.chat.onFrame(({ type, refused }) => {
    const back = refused ?? (type === "error" ? answer : null);
    if (back?.type === "chat" && !back.edit_of) queueMicrotask(() => restore(back));
    if (back === answer || type === "ask_response_ack") answer = null;
  });

  // What was typed before this script ran wins over what was stored.
  draft.text = input.value || draft.text;
  changed();
  // A chat whose first message has yet to go out is unknown to the server, but not missing.
  if (draft.text || ui.state.outbox.length) ui.warn();
}

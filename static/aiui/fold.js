/** @import { ChatState } from "./client.js" */
/** @import { Element, Message, MessagePart, RunFrame } from "./frames.js" */

/** @type {Record<string, string>} */
const MEMBER_STATUS = {
  team_run_started: "running",
  team_run_completed: "done",
  team_run_error: "failed",
  team_run_cancelled: "cancelled",
};
const NEW_CALL = {
  status: "running",
  result: null,
  formatted_result: "",
  full_url: "",
  elements: [],
  duration_ms: null,
};

/** @param {Message} [message] */
export const isLive = (message) => message?.status === "running" || message?.status === "paused";

/** `list` with the entry of the same `key` changed, or with a new last one.
 * @template T @param {T[]} list @param {keyof T} key @param {Partial<T>} entry */
function put(list, key, entry) {
  const at = list.findLastIndex((old) => old[key] === entry[key]);
  return at < 0 ? [...list, /** @type {T} */ (entry)] : list.with(at, { ...list[at], ...entry });
}

/** `elements` with `element` in place of the one with this `id`, and listed once.
 * @param {Element[]} elements @param {string} id @param {Element} element */
function swap(elements, id, element) {
  const swapped = elements.map((one) => (one.id === id ? element : one));
  return [...new Map(swapped.map((one) => [one.id, one])).values()];
}

/** What `frame` changes in a conversation whose last frame was number `seq`. A frame that is not
 * the next one was either "seen" before, or comes after a "gap", which takes a snapshot to mend.
 * @param {ChatState} state @param {number} seq @param {RunFrame} frame
 * @returns {(Partial<ChatState> & {messages: Message[]}) | "seen" | "gap"} */
export function advance({ messages, hasMore }, seq, frame) {
  const last = messages.at(-1);
  const known = messages.findLast((message) => message.message_id === frame.run_id);
  if (known && (!isLive(known) || frame.seq <= seq)) return "seen";
  if (frame.type !== "run_started") {
    if (!known || known !== last || frame.seq !== seq + 1) return "gap";
    return { messages: messages.with(-1, fold(known, frame)) };
  }
  const { message, reply, title } = frame;
  const kept = messages.findLastIndex(({ message_id }) => message_id === message.parent_id) + 1;
  if (isLive(last) || (message.parent_id && !kept)) return "gap";
  const before = messages.slice(0, kept);
  return { title, hasMore: hasMore && kept > 0, messages: [...before, message, reply] };
}

/** The reply as history has it after `frame`. What is unchanged keeps its identity.
 * @param {Message} before @param {RunFrame} frame @returns {Message} */
export function fold(before, frame) {
  const { html, ...reply } = before;
  const { session_id, run_id, seq, html: patches, truncated, message_url, ...rest } = frame;
  const { type, part_id: id, agent_name = "", ...fields } = /** @type {any} */ (rest);
  /** @type {any} */
  const old = reply.parts.findLast((part) => part.id === id);
  /** @param {MessagePart["type"]} type @param {object} values */
  const part = (type, values) => {
    reply.parts = put(reply.parts, "id", { id, type, agent_name, ...old, ...values });
  };
  const replaceText = () => {
    if (!fields.replaces) return;
    reply.parts = reply.parts.filter((part) => !fields.replaces.includes(part.id));
    reply.parts.push({ id: fields.with_id, type: "text", agent_name, text: fields.content });
  };
  /** @param {string} id @param {Element} element */
  const relist = (id, element) => {
    reply.toolCalls = reply.toolCalls.map((call) =>
      call.elements.some((one) => one.id === id)
        ? { ...call, elements: swap(call.elements, id, element) }
        : call,
    );
  };
  const done = type.endsWith("completed");

  switch (type in MEMBER_STATUS ? "member" : type.replace("team_", "")) {
    case "run_content":
      part("text", { text: (old?.text ?? "") + fields.token });
      break;
    case "llm_content":
      part("narration", { text: fields.content });
      break;
    case "reasoning_started":
    case "reasoning_step":
    case "reasoning_completed":
      part("reasoning", { text: (old?.text ?? "") + fields.separator + fields.step, done });
      break;
    case "tool_call_started":
    case "tool_call_completed":
      reply.toolCalls = put(
        reply.toolCalls,
        "step_number",
        old ? fields : { ...NEW_CALL, agent_name, ...fields },
      );
      part("tool", { step_number: fields.step_number });
      break;
    case "message_element": {
      const { element } = fields;
      reply.elements = old
        ? swap(reply.elements, element.id, element)
        : [...reply.elements, element];
      relist(element.id, element);
      part("element", { element_id: element.id });
      break;
    }
    case "element_removed": {
      const twin = reply.elements.find((one) => one.id === fields.same_as);
      if (twin) relist(fields.element_id, twin);
      reply.elements = reply.elements.filter((one) => one.id !== fields.element_id);
      reply.parts = reply.parts.filter((part) => part !== old);
      break;
    }
    case "references":
      part("references", fields);
      break;
    case "memory_update_started":
    case "updating_memory":
    case "memory_update_completed":
      part("memory", { ...fields, done });
      break;
    case "part":
      part(fields.part.type, fields.part);
      break;
    case "run_paused":
      part("question", { ...fields, status: "open", response: "", answered_by: "" });
      reply.status = "paused";
      break;
    case "run_continued":
      part("question", fields);
      reply.status = "running";
      break;
    case "member":
      part("member", { status: MEMBER_STATUS[type], error: fields.error ?? "" });
      replaceText();
      break;
    case "run_completed":
      reply.status = "completed";
      replaceText();
      break;
    case "run_error":
      Object.assign(reply, fields);
      break;
    case "run_cancelled":
      reply.status = "cancelled";
  }
  const texts = reply.parts.filter((part) => part.type === "text");
  const own = texts.filter((part) => !part.agent_name);
  reply.content = (own.length ? own : texts).reduce((text, part) => text + part.text, "");
  return truncated ? { ...reply, truncated, message_url } : reply;
}

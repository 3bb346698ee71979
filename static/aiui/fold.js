/** @import { Element, Message, MessagePart, RunFrame, ToolCall } from "./frames.js" */

/** @param {Message} [message] */
export const isLive = (message) => message?.status === "running" || message?.status === "paused";

/** `list` with the entry of the same `key` changed, or with a new last one.
 * @template T @param {T[]} list @param {keyof T} key @param {Partial<T>} entry */
function put(list, key, entry) {
  const at = list.findLastIndex((old) => old[key] === entry[key]);
  return at < 0 ? [...list, /** @type {T} */ (entry)] : list.with(at, { ...list[at], ...entry });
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
    if (fields.with_id === undefined) return;
    reply.parts.push({ id: fields.with_id, type: "text", agent_name, text: fields.content });
  };
  /** @param {(elements: Element[]) => Element[]} change @param {string} id */
  const relist = (id, change) => {
    reply.toolCalls = reply.toolCalls.map((call) =>
      call.elements.some((one) => one.id === id)
        ? { ...call, elements: change(call.elements) }
        : call,
    );
  };
  const done = type.endsWith("completed");

  switch (type.replace(/^team_(?!run_[^c]|run_ca|run_com)/, "")) {
    case "run_content":
      part("text", { text: (old?.text ?? "") + fields.token });
      break;
    case "llm_content":
      part("narration", { text: fields.content });
      break;
    case "reasoning_started":
    case "reasoning_step":
    case "reasoning_completed":
      part("reasoning", { text: (old?.text ?? "") + fields.step, done });
      break;
    case "tool_call_started":
    case "tool_call_completed": {
      const blank = {
        status: "running",
        result: null,
        formatted_result: "",
        full_url: "",
        elements: [],
        duration_ms: null,
      };
      reply.toolCalls = put(reply.toolCalls, "step_number", {
        ...(!old && { ...blank, agent_name }),
        ...fields,
      });
      part("tool", { step_number: fields.step_number });
      break;
    }
    case "message_element": {
      const { element } = fields;
      /** @param {Element[]} elements */
      const swap = (elements) => elements.map((one) => (one.id === element.id ? element : one));
      reply.elements = old ? swap(reply.elements) : [...reply.elements, element];
      relist(element.id, swap);
      part("element", { element_id: element.id });
      break;
    }
    case "element_removed": {
      const { element_id: gone, same_as } = fields;
      const twin = reply.elements.filter((one) => one.id === same_as);
      reply.elements = reply.elements.filter((one) => one.id !== gone);
      reply.parts = reply.parts.filter((part) => part !== old);
      relist(gone, (elements) => {
        const listed = elements.some((one) => one.id === same_as);
        return elements.flatMap((one) => (one.id !== gone ? one : listed ? [] : twin));
      });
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
    case "run_paused":
      part("question", { ...fields, status: "open", response: "", answered_by: "" });
      reply.status = "paused";
      break;
    case "run_continued":
      part("question", fields);
      if (!reply.parts.some((part) => part.type === "question" && part.status === "open"))
        reply.status = "running";
      break;
    case "team_run_started":
      part("member", { status: "running", error: "" });
      break;
    case "team_run_completed":
      part("member", { status: "done", error: "" });
      replaceText();
      break;
    case "team_run_error":
    case "team_run_cancelled":
      part("member", {
        status: type.endsWith("error") ? "failed" : "cancelled",
        error: fields.error ?? "",
      });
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

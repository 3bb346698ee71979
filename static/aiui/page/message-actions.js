// The buttons in a message: copy, edit, regenerate and feedback.
import { chosenAgent, lacksAgent, replacementAgent } from "./agents.js";
import { fit, onEscape, submitOnEnter } from "./typing.js";

export function messageActions(ui) {
  const articleOf = (node) => node.closest("[data-message]");
  const idOf = (node) => articleOf(node).dataset.message;
  const pathOf = (node) => `api/chat/messages/${idOf(node)}`;

  const obstacle = () =>
    ui.needsAsgi ? ui.refs.wsgi.textContent : ui.state.running && ui.texts.busy;

  async function copy(button, text) {
    await writeClipboard(text, button);
    ui.announce(ui.texts.copied);
    button.dataset.copied = ui.texts.copied;
    setTimeout(() => delete button.dataset.copied, 1500);
  }

  ui.action("copy", async (button) => {
    const held = ui.state.messages.find((message) => message.message_id === idOf(button));
    await copy(button, (held ?? (await ui.read(pathOf(button)))).content);
  });
  ui.action("copy-code", (button) =>
    copy(button, button.closest(".aiui-code").querySelector("code").textContent),
  );

  ui.action("regenerate", (button) => {
    // The second click of a double click finds the first one's request still waiting.
    if (ui.state.outbox.some((send) => send.message_id === idOf(button))) return;
    if (obstacle()) return ui.warn(obstacle());
    if (lacksAgent(ui)) return;
    ui.chat.regenerate(idOf(button), replacementAgent(ui));
    ui.emit("sent");
    ui.focusInput();
  });

  /** A message has one small form open at a time. Escape closes it. */
  function openForm(article, name, value) {
    article.querySelector("form[data-local]")?.remove();
    const form = article.appendChild(ui.piece(name));
    const field = form.elements[0];
    field.value = value;
    onEscape(form, () => closeForm(form));
    field.focus();
    return field;
  }

  function closeForm(node) {
    const article = articleOf(node);
    node.closest("form").remove();
    article.querySelector("[data-action=edit], [aria-pressed=true]")?.focus();
  }

  function edit(article, text) {
    const field = openForm(article, "editor", text);
    submitOnEnter(field);
    field.addEventListener("input", () => fit(field));
    fit(field);
  }

  ui.action("cancel-form", closeForm);
  ui.action("edit", (button) => {
    const article = articleOf(button);
    edit(article, article.querySelector(".aiui-bubble")?.textContent ?? "");
  });
  ui.action("save-edit", (form) => {
    if (obstacle()) return ui.warn(obstacle());
    if (lacksAgent(ui)) return;
    const send = { content: form.content.value, editOf: idOf(form), agent: chosenAgent(ui) };
    form.remove();
    ui.warn();
    ui.focusInput();
    ui.emit("sent");
    ui.chat.send(send);
  });
  ui.chat.onFrame(({ refused }) => {
    const article = refused?.edit_of && ui.article(refused.edit_of);
    if (article) edit(article, refused.content);
  });

  const commentOf = (node) => articleOf(node).querySelector(".aiui-comment")?.textContent ?? "";

  async function rate(article, rating, comment) {
    await ui.request(`${pathOf(article)}/feedback`, "PUT", { rating, comment });
    ui.emit("changed", await ui.read(`${pathOf(article)}?html=1`));
  }

  ui.action("rate", async (button) => {
    const article = articleOf(button);
    const rating = button.ariaPressed === "true" ? "" : button.value;
    await rate(article, rating, rating && commentOf(article));
    if (rating) openForm(article, "comment", commentOf(article));
    else article.querySelector("form[data-local]")?.remove();
  });
  ui.action("save-comment", async (form) => {
    const article = articleOf(form);
    await rate(
      article,
      article.querySelector("[aria-pressed=true]")?.value ?? "",
      form.comment.value,
    );
    closeForm(form);
  });
}

/** A page on plain http has no clipboard API. */
async function writeClipboard(text, beside) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const field = Object.assign(document.createElement("textarea"), {
    value: text,
    className: "aiui-unseen",
  });
  beside.after(field);
  field.select();
  document.execCommand("copy");
  field.remove();
  beside.focus();
}

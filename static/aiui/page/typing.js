// What the keyboard does in the chat's text boxes and panels.

/** Enter sends and Shift+Enter makes a new line. An Enter that ends an IME's word does neither.
 * A phone's keyboard has no Shift+Enter, so there Enter makes the line, and the button sends. */
export function submitOnEnter(textarea) {
  textarea.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229)
      return;
    if (matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    textarea.form.requestSubmit();
  });
}

/** Marks the key as taken, so that a launcher around the chat stays open. */
export function onEscape(node, close, applies = () => true) {
  node.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.isComposing || !applies()) return;
    event.preventDefault();
    close();
  });
}

/** Grows a text box with its text, in a browser whose CSS cannot. */
export function fit(textarea) {
  if (CSS.supports("field-sizing", "content")) return;
  textarea.style.height = "";
  textarea.style.height = textarea.value && `${textarea.scrollHeight}px`;
}

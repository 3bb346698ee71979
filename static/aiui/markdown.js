// Applies the changes that the server computes for streaming Markdown.
// chat/rendering/markdown/ops.py describes them.

export function applyOps(container, ops) {
  for (const [kind, place, value, units] of ops) {
    if (kind === "b") {
      container.children[place].outerHTML = value;
      continue;
    }
    let element = container;
    for (let depth = place; depth--; ) element = element.lastElementChild;
    if (kind === "t") appendText(element, value);
    else if (kind === "h") element.insertAdjacentHTML("beforeend", value);
    else cut(element, value, units);
  }
}

// Text is edited in place, which keeps the reader's selection.
function appendText(element, text) {
  if (element.lastChild?.nodeType === Node.TEXT_NODE) element.lastChild.appendData(text);
  else element.append(text);
}

function cut(element, nodes, units) {
  while (nodes--) element.lastChild.remove();
  // A parser may have split long text into several nodes.
  while (units) {
    const text = element.lastChild;
    const count = Math.min(units, text.length);
    if (count === text.length) text.remove();
    else text.deleteData(text.length - count, count);
    units -= count;
  }
}

// Applies the changes that the server computes for streaming Markdown.
// chat/rendering/markdown/stream.py describes them.
import { morph, morphChildren, parse } from "./page/morph.js";

const BLOCKS = "div, p, ul, ol, li, blockquote, h1, h2, h3, h4, h5, h6, pre, pre > code";

const OPS = {
  block(container, index, html) {
    const { children, childNodes } = container;
    if (children.length !== childNodes.length || children.length < index) {
      throw new Error("Something else has rewritten this text.");
    }
    const old = children[index];
    if (!old) return container.append(parse(html));
    for (const bookmark of old.querySelectorAll("template")) bookmark.remove();
    old.normalize();
    morph(old, parse(html).firstChild);
  },

  text(container, words) {
    let element = container;
    while (element.lastChild?.matches?.(BLOCKS)) element = element.lastChild;
    if (element.lastChild instanceof Text) element.lastChild.appendData(words);
    else element.append(words);
  },

  // `html` closes the elements around the bookmark, so open them again to parse it.
  rest(container, html) {
    const path = [[...container.lastChild.querySelectorAll("template")].at(-1)];
    while (path[0].parentNode !== container) path.unshift(path[0].parentNode);
    const opening = path.map((element) => `<${element.localName}>`).join("");
    let fresh = parse(`${opening}</template>${html}`).querySelector("template");
    for (const old of path.slice(1).reverse()) {
      const parent = fresh.parentNode;
      fresh.remove();
      morphChildren(old.parentNode, parent, old);
      fresh = parent;
    }
  },
};

export function applyOps(container, ops) {
  for (const [name, ...values] of ops) OPS[name](container, ...values);
}

/**
 * Highlights what the regular expression `source` matches in `element`, and gives the first
 * match's Range. The DOM stays as it is. With no arguments, it takes the highlight away.
 */
export function highlight(element, source) {
  const ranges = [];
  const texts = source && document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (texts && texts.nextNode()) {
    for (const { 0: found, index } of texts.currentNode.data.matchAll(new RegExp(source, "gu"))) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + found.length);
      ranges.push(range);
    }
  }
  CSS.highlights?.set("aiui-hit", new Highlight(...ranges));
  return ranges[0];
}

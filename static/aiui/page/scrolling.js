// Follows the newest text unless the user has scrolled away, and loads earlier messages.
// Sizes are read only in observers and scroll events, where they force no layout.
import { parse } from "./morph.js";
import { places } from "./places.js";

const AT_END = 4;
const NEAR_END = 48;
const PAGE_SIZE = 50;

export function scrolling(ui) {
  const { scroller, column, jump, older, thread } = ui.refs;
  const gap = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  let following;
  let lastTop = 0;
  let redrawn = false;

  function follow(value) {
    following = value;
    scroller.toggleAttribute("data-following", value);
    jump.toggleAttribute("hidden", value);
  }

  function toEnd() {
    follow(true);
    scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
  }

  /** Whether the user moved up since the last look. Shrinking content ends at the end instead. */
  const movedUp = () => scroller.scrollTop < lastTop && gap() > AT_END;

  scroller.addEventListener("scroll", () => {
    if (redrawn && following) toEnd();
    else if (movedUp()) follow(false);
    else if (scroller.scrollTop > lastTop && gap() < NEAR_END) follow(true);
    lastTop = scroller.scrollTop;
  });

  // A card that shrinks pulls the view up. If more is drawn in the same frame, that looks like
  // the user's scrolling.
  function onRedraw() {
    redrawn = true;
    requestAnimationFrame(() => (redrawn = false));
  }
  ui.on("part", ({ isNew }) => isNew || onRedraw());
  ui.on("shown", onRedraw);

  const resizes = new ResizeObserver(() => {
    if (following || gap() <= AT_END) toEnd();
    else follow(false);
  });
  resizes.observe(column);
  resizes.observe(scroller);
  follow(true);

  // A card that the user opens must stay under the pointer.
  thread.addEventListener("click", ({ target }) => {
    const summary = target.closest("summary:not([data-action])");
    if (summary && !summary.parentNode.open) following = false;
  });
  ui.action("jump", () => {
    toEnd();
    ui.focusInput();
  });
  ui.on("opened", toEnd);
  ui.on("sent", toEnd);

  /** Scrolls an element or a Range to that height in the window, and stays there. */
  function hold(target, top) {
    scroller.scrollTop += target.getBoundingClientRect().top - top;
    lastTop = scroller.scrollTop;
    follow(gap() <= AT_END);
  }

  async function prepend(limit) {
    const first = thread.firstElementChild;
    if (!first) return;
    const query = `html=1&before=${first.dataset.message}&limit=${limit}`;
    const page = await ui.read(`api/chat/history/${ui.state.sessionId}?${query}`);
    if (first !== thread.firstElementChild) return;
    const { top } = first.getBoundingClientRect();
    thread.prepend(parse(page.messages.map((message) => message.html).join("")));
    older.hidden = !page.has_more;
    hold(first, top);
    ui.emit("shown");
  }

  let loading;
  const loadOlder = (limit) => (loading ??= prepend(limit).finally(() => (loading = null)));
  ui.action("older", () => loadOlder(PAGE_SIZE));
  clickWhenNear(scroller).observe(older);
  places(ui, { hold, loadOlder });
}

/** Clicks the links that it observes as they scroll near, so they also work by hand. */
export function clickWhenNear(root) {
  const click = (entries) => entries.at(-1).isIntersecting && entries.at(-1).target.click();
  return new IntersectionObserver(click, { root, rootMargin: "400px" });
}

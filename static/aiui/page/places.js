// Brings one message into view: where the user was before a reload, another version, or a
// search hit. It may be on an earlier page, or not be drawn yet.
import { Store } from "./store.js";

const PAGE_SIZE = 200;

/** `hold(node, top)` stops following the reply, and scrolls `node` to that height in the window. */
export function places(ui, { hold, loadOlder }) {
  const { scroller, thread, older, sessions } = ui.refs;
  const tab = new Store("sessionStorage", ui.root.dataset.root, ui.root.dataset.owner);
  const topOf = (node) => node.getBoundingClientRect().top;
  const select = (id) => ui.request(`api/chat/messages/${id}/select`, "POST");
  /** `{id, show(article), hidden}`. A `hidden` message may be on a branch that is not shown. */
  let wanted = null;
  let highlight;

  const seek = () =>
    ui.attempt(async () => {
      const place = wanted;
      if (!place || !thread.hasChildNodes()) return;
      while (place === wanted && !ui.article(place.id) && !older.hidden) await loadOlder(PAGE_SIZE);
      if (place !== wanted) return;
      if (ui.article(place.id)) {
        wanted = null;
        place.show(ui.article(place.id));
      } else if (place.hidden) {
        place.hidden = false;
        await select(place.id);
      }
    });

  ui.action("select", async (button) => {
    const top = topOf(button.parentNode);
    const side = button.matches(".aiui-back") ? ".aiui-back" : ".aiui-forward";
    // The arrows stay under the pointer, and the other version's arrow takes the focus.
    function show(article) {
      const arrows = article.querySelector(".aiui-versions");
      hold(arrows, top);
      const arrow = arrows.querySelector(`${side}:enabled`) ?? arrows.querySelector(":enabled");
      arrow.focus({ preventScroll: true });
    }
    wanted = { id: button.value, show };
    await select(button.value).catch((problem) => {
      wanted = null;
      throw problem;
    });
  });

  async function showHit(link) {
    const { pattern } = link.closest("[data-pattern]").dataset;
    ({ highlight } = await import("./highlight.js"));
    if (link.parentNode.dataset.key !== ui.state.sessionId) return;
    function show(article) {
      const word = highlight(article.querySelector(".aiui-parts"), pattern);
      const target = word?.getClientRects().length ? word : article;
      hold(target, topOf(scroller) + scroller.clientHeight / 3);
    }
    wanted = { id: link.dataset.hit, show, hidden: true };
    seek();
  }

  function forget() {
    wanted = null;
    highlight?.();
  }

  ui.on("hit", showHit);
  ui.on("shown", seek);
  ui.on("opened", forget);
  ui.on("sent", forget);

  function remember() {
    const edge = topOf(scroller);
    const reading = scroller.clientHeight && !scroller.matches("[data-following]");
    const inView = (article) => article.getBoundingClientRect().bottom > edge;
    const first = reading && [...thread.children].find(inView);
    const place = first && [ui.state.sessionId, first.dataset.message, topOf(first) - edge];
    tab.set("place", place || null);
  }
  addEventListener("pagehide", remember, { signal: ui.signal });

  const [session, id, offset] = tab.get("place") ?? [];
  const hit = sessions.querySelector("[aria-current][data-hit]");
  if (session === ui.state.sessionId && scroller.clientHeight) {
    wanted = { id, show: (article) => hold(article, topOf(scroller) + offset) };
    seek();
  } else if (hit) showHit(hit);
}

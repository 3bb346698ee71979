// Keeps the window's address and the shown session in step.
import { afterOverlays } from "./back.js";

export function address(ui) {
  const { root } = ui.root.dataset;
  const { login } = ui.refs;

  const show = (method) => (id) => {
    const path = root + (id ? `c/${id}` : "");
    afterOverlays(() => location.pathname === path || history[method](null, "", path));
    if (login) login.search = login.search.replace(/\bnext=[^&]*/, `next=${path}`);
  };
  ui.on("named", show("replaceState"));
  ui.on("opened", show("pushState"));
  addEventListener("popstate", () => {
    const id = location.pathname.slice(`${root}c/`.length) || null;
    if (id !== ui.state.sessionId) ui.open(id);
  });
}

// The full page: the chat, plus what only a whole window has (its URL, title and theme).
import { address } from "./page/address.js";
import { start } from "./page/app.js";

const ui = start(document.querySelector(".aiui-app"));
const { root, refs } = ui;
address(ui);

ui.on("title", (title) => {
  refs.title.textContent = title || root.dataset.title;
  document.title = title ? `${title} · ${root.dataset.title}` : root.dataset.title;
});

// In a cookie, so that the server draws the next page in the right colours from the start.
ui.action("theme", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  document.cookie = `aiui_theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
});

ui.focusInput();

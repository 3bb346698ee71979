// On a phone, Back closes what covers the page: each such overlay has a history entry.

const PHONE = "(width <= 820px), (pointer: coarse)";
// htmx reads the state a moment after the popstate event.
const RESTORE_MS = 100;

/** The open overlays, topmost last, each with the function that closes it. */
const overlays = new Map();
const postponed = [];
let entries = 0;
let returning = false;
let url, hostState;

/** Call it with `close` when `node` opens, and without when it has closed. */
export function closeOnBack(node, close) {
  if (close && matchMedia(PHONE).matches) overlays.set(node, close);
  else overlays.delete(node);
  sync();
}

/** Runs a change to the history once no overlay's entry is in the way. */
export function afterOverlays(change) {
  postponed.push(change);
  sync();
}

function sync() {
  for (const node of overlays.keys()) if (!node.isConnected) overlays.delete(node);
  if (location.href !== url) [entries, returning] = [0, false];
  if (returning) return;
  if (entries > overlays.size) {
    returning = true;
    // history.back() would stop at an entry that a frame added, as Chromium's PDF viewer can.
    if (window.navigation?.canGoBack) return navigation.back().committed.catch(() => {});
    return history.back();
  }
  if (!entries) for (const change of postponed.splice(0)) change();
  for (; entries < overlays.size; entries++) {
    url = location.href;
    if (!entries) hostState = history.state ?? hostState;
    // htmx and Turbo redraw the page on returning to an entry that has their state.
    if (history.state) history.replaceState(null, "");
    history.pushState(null, "");
  }
}

addEventListener("popstate", (event) => {
  if (!entries) return;
  const ours = location.href === url;
  const closing = [...overlays].slice(ours ? (returning ? Infinity : -1) : 0);
  for (const [node] of closing) overlays.delete(node);
  [entries, returning] = [entries - 1, false];
  if (ours) event.stopImmediatePropagation();
  for (const [, close] of closing) close();
  sync();
  setTimeout(() => {
    if (hostState && !entries && location.href === url) history.replaceState(hostState, "");
  }, RESTORE_MS);
});

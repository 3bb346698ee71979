// Keeps a chat, its drafts and its outbox to the person who was logged in when it loaded.
// chat/page/login.py is the server's half.
import { randomId } from "../outbox.js";
import { joinTexts } from "./drafts.js";
import { Store, storageOf } from "./store.js";

const AREAS = ["localStorage", "sessionStorage"];

const mark = () => document.cookie.match(/\baiui_drafts=(\w+)/)?.[1];
const setMark = (value) =>
  (document.cookie = `aiui_drafts=${value}; path=/; max-age=${value ? 31536000 : 0}; samesite=lax`);
const keysOf = (area, start) =>
  Object.keys(storageOf(area) ?? {}).filter((key) => key.startsWith(start));

function forgetAll() {
  for (const area of AREAS) for (const key of keysOf(area, "aiui:")) window[area].removeItem(key);
  setMark("");
}

/** Clears what a logout or an earlier person left, and keeps what this user typed as a visitor. */
export function claimStorage({ dataset: { root, owner, wasVisitor, loggedOut, loginUrl } }) {
  if (loggedOut === mark()) forgetAll();
  // A visitor may be a user whose login has expired, and who will be back.
  if (!loginUrl) return;
  setMark(mark() ?? randomId());
  for (const area of AREAS) {
    const [mine, visitor] = [owner, wasVisitor].map((key) => new Store(area, root, key));
    for (const key of keysOf(area, `aiui:${root}:`)) {
      // After a "-" comes the scope, and the user's drafts in other scopes stay.
      if (key.startsWith(`aiui:${root}:${owner.split("-")[0]}`)) continue;
      const name = key.split(visitor.prefix)[1];
      if (name) mine.set(name, merge(mine.get(name), visitor.get(name)));
      window[area].removeItem(key);
    }
  }
}

function merge(old, added) {
  if (Array.isArray(old)) return [...old, ...added];
  return old?.text ? { ...added, text: joinTexts(old.text, added.text) } : added;
}

export function login(ui) {
  const { root, chat, signal, texts } = ui;
  const { dataset } = root;
  const gate = ui.piece("gate");
  const otherTabs = new BroadcastChannel("aiui:login");
  let ownMark = mark();
  let reloads = !dataset.loginUrl;
  let contents;

  /** With a text, takes the whole chat off the page and says why. With none, puts it back. */
  function cover(text) {
    root.style.visibility = "";
    if (text) {
      gate.querySelector("span").textContent = text;
      gate.querySelector("button").textContent = reloads ? texts.reload : texts.logIn;
      if (contents) return;
      contents = [...root.childNodes];
      root.replaceChildren(gate);
      ui.emit("title", "");
    } else if (contents) {
      root.replaceChildren(...contents);
      contents = null;
      ui.emit("sessions");
    }
  }

  /** Renews the CSRF token, and says whether this page may go on. Throws if it cannot tell. */
  ui.checkLogin = async () => {
    const response = await fetch(`${dataset.root}page/login`, { redirect: "manual" });
    // A host's middleware may answer in our place.
    if (!response.ok && ![0, 401, 403].includes(response.status)) throw new Error(response.status);
    const now = response.ok ? await response.json() : {};
    if (now.logged_out && now.logged_out === mark()) {
      forgetAll();
      ui.emit("drafts");
    }
    const same = now.owner === dataset.owner;
    reloads = now.user || !dataset.loginUrl;
    if (same) {
      dataset.csrf = now.csrf;
      if (now.user) setMark((ownMark = mark() ?? randomId()));
    }
    const expired = !reloads && now.records_logouts && mark() === ownMark;
    cover(!same && !expired && (now.user ? texts.otherLogin : texts.loggedOut));
    if (same && now.may_chat && ui.state.connection === "signed-out") chat.reconnect();
    return same && now.may_chat;
  };

  const check = () =>
    ui.checkLogin().catch(() => root.style.visibility && cover(texts.unreachable));
  const checkIfOut = () => ui.state.connection === "signed-out" && check();

  // Once for each sign-out, since a socket that is always refused would otherwise loop.
  let checked = false;
  ui.watch("connection", (connection) => {
    if (connection === "online") checked = false;
    else checked ||= checkIfOut();
  });
  addEventListener("focus", checkIfOut, { signal });
  otherTabs.onmessage = ({ data }) => (data === dataset.owner ? checkIfOut() : check());
  otherTabs.postMessage(dataset.owner);
  signal.addEventListener("abort", () => otherTabs.close());
  // The back/forward cache keeps the page as it is, and the next person may bring it back.
  addEventListener("pagehide", () => (root.style.visibility = "hidden"), { signal });
  addEventListener("pageshow", ({ persisted }) => persisted && check(), { signal });

  ui.refs.logout?.addEventListener("submit", forgetAll);
  ui.action("reload", () => {
    if (reloads) return location.reload();
    const url = new URL(dataset.loginUrl, location);
    url.searchParams.set("next", location.href);
    location.assign(url);
  });
}

// The element that {% aiui_chat %} writes. A launcher loads the chat only once it is used.
import { closeOnBack } from "./page/back.js";
import { Store } from "./page/store.js";

const ROOM_FOR_BOTH = "(width >= 480px) and (height >= 480px)";

class ChatElement extends HTMLElement {
  /** Null while the element is not on the page. */
  #panel = null;
  #started = null;

  connectedCallback() {
    // A copy of the page made before this script had run has nothing to draw from.
    if (this.#panel || !(this.shadowRoot || this.firstElementChild)) return;
    this.#drawFrame();
    const panel = (this.#panel = this.shadowRoot.querySelector(".aiui-panel"));
    // From outside, a key press here has no field as its target, and would set off shortcuts.
    for (const type of ["keydown", "keypress", "keyup"]) {
      panel.parentNode.addEventListener(type, (event) => event.stopPropagation());
    }
    if (this.hasAttribute("launcher")) this.#launch(panel);
    else this.#start();
  }

  disconnectedCallback() {
    // A move within the page is not a removal.
    queueMicrotask(() => {
      if (this.isConnected || !this.#panel) return;
      closeOnBack(this.#panel);
      this.#started?.then((ui) => ui?.close());
      this.#panel = this.#started = null;
    });
  }

  /** htmx and Turbo copy a page without its shadow roots, so the frame is also kept as a child. */
  #drawFrame() {
    let template = this.querySelector("template");
    if (template) {
      const root = this.shadowRoot ?? this.attachShadow({ mode: "open" });
      return root.replaceChildren(template.content.cloneNode(true));
    }
    template = this.appendChild(document.createElement("template"));
    for (const node of this.shadowRoot.children) template.content.append(node.cloneNode(true));
  }

  #launch(panel) {
    const tab = new Store("sessionStorage", "launcher");
    // The button works before this script has run. Opening the panel again loads the chat.
    const clicked = panel.matches(":popover-open");
    if (clicked) panel.hidePopover();
    // In the top layer, no transformed or clipping parent can move it.
    this.shadowRoot.querySelector(".aiui-corner")?.showPopover();
    // On a phone the open panel fills the screen, and would hide the page that was asked for.
    const fillsScreen = () => !matchMedia(ROOM_FOR_BOTH).matches;
    let restoring = !clicked && "url" in panel.dataset && tab.get("open") && !fillsScreen();
    panel.addEventListener("toggle", async ({ newState }) => {
      if (!panel.isConnected) return;
      const open = newState === "open";
      tab.set("open", open || null);
      closeOnBack(panel, open && fillsScreen() && (() => panel.hidePopover()));
      if (!open) return this.shadowRoot.querySelector(".aiui-launcher").focus();
      const ui = await this.#start();
      if (!restoring) ui?.focusInput();
      restoring = false;
    });
    panel.addEventListener("keydown", ({ key, defaultPrevented, isComposing }) => {
      const taken =
        defaultPrevented || isComposing || panel.querySelector("[open]:modal, :popover-open");
      if (key === "Escape" && !taken) panel.hidePopover();
    });
    if (clicked || restoring) panel.showPopover();
    // A chat that this tab has begun is followed while closed, so that its news can be shown.
    else if (tab.get("used")) this.#start();
  }

  async #start() {
    if (!this.#panel.dataset.url) return;
    const started = (this.#started ??= this.#load(this.#panel));
    const ui = await started;
    if (!ui && started === this.#started) this.#started = null;
    return ui;
  }

  async #load(panel) {
    const [response, app, { hostEvents } = {}] = await Promise.all([
      fetch(panel.dataset.url),
      import("./page/app.js"),
      import("./page/host-events.js"),
    ]).catch(() => []);
    const html = response?.ok && (await response.text().catch(() => ""));
    if (panel !== this.#panel) return;
    if (!html) {
      for (const gate of panel.children)
        gate.hidden = gate.dataset.gate !== (response?.status === 401 ? "login" : "failed");
      return;
    }
    const loginUrl = panel.querySelector("[data-gate=login] a")?.href;
    panel.innerHTML = html;
    const root = panel.firstElementChild;
    root.dataset.context = panel.dataset.context;
    app.claimStorage(root);
    // Each tab goes on with its own session as the user moves from page to page.
    const tab = new Store(
      "sessionStorage",
      root.dataset.root,
      root.dataset.owner,
      root.dataset.agent,
    );
    const ui = app.start(root, tab.get("session"));
    for (const change of ["named", "opened"]) ui.on(change, (id) => tab.set("session", id));
    if (ui.refs.login) ui.refs.login.href = loginUrl;
    if (panel.popover) this.#showNews(ui, panel, tab);
    hostEvents(ui, this, tab);
    return ui;
  }

  /** Beside a closed launcher: that a question waits, or that a reply has not been seen. */
  #showNews(ui, panel, tab) {
    const launcher = new Store("sessionStorage", "launcher");
    const labels = this.shadowRoot.querySelectorAll("[data-news]");
    const isOpen = () => panel.matches(":popover-open");
    let waiting = false;

    function draw() {
      if (isOpen()) tab.set("unread", null);
      const news = isOpen() ? "" : waiting ? "question" : tab.get("unread") && "reply";
      for (const label of labels) label.hidden = label.dataset.news !== news;
    }

    function onReply() {
      tab.set("unread", true);
      draw();
    }

    ui.watch("sessionId", (id) => launcher.set("used", Boolean(id) || null));
    ui.watch("messages", (messages) => {
      if (waiting === (messages.at(-1)?.status === "paused")) return;
      waiting = !waiting;
      draw();
    });
    this.addEventListener("aiui:reply", onReply, { signal: ui.signal });
    panel.addEventListener("toggle", draw);
    draw();
  }
}

if (!customElements.get("aiui-chat")) customElements.define("aiui-chat", ChatElement);

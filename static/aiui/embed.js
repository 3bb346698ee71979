// The element that {% aiui_chat %} writes. A launcher loads the chat only once it is opened.
import { Store } from "./page/store.js";

const ROOM_FOR_BOTH = "(width >= 480px) and (height >= 480px)";

class ChatElement extends HTMLElement {
  #panel;
  #started;

  connectedCallback() {
    if (this.#panel) return;
    // innerHTML, as htmx and Turbo use it, leaves a declared shadow root as a template.
    if (!this.shadowRoot)
      this.attachShadow({ mode: "open" }).append(this.firstElementChild.content);
    this.#panel = this.shadowRoot.querySelector(".aiui-panel");
    // From outside, a key press here has no field as its target, and would set off shortcuts.
    for (const type of ["keydown", "keypress", "keyup"]) {
      this.shadowRoot.addEventListener(type, (event) => event.stopPropagation());
    }
    if (this.hasAttribute("launcher")) this.#launch(this.#panel);
    else this.#start();
  }

  disconnectedCallback() {
    queueMicrotask(async () => this.isConnected || (await this.#started)?.chat.close());
  }

  #launch(panel) {
    const tab = new Store("sessionStorage", "launcher");
    // On a phone the open panel fills the screen, and would hide the page that was asked for.
    let restoring = "url" in panel.dataset && tab.get("open") && matchMedia(ROOM_FOR_BOTH).matches;
    panel.addEventListener("toggle", async ({ newState }) => {
      tab.set("open", newState === "open" || null);
      if (newState !== "open") return this.shadowRoot.querySelector(".aiui-launcher").focus();
      const ui = await this.#start();
      if (!restoring) ui?.focusInput();
      restoring = false;
    });
    panel.addEventListener("keydown", ({ key, defaultPrevented, isComposing }) => {
      const taken =
        defaultPrevented || isComposing || panel.querySelector("[open]:modal, :popover-open");
      if (key === "Escape" && !taken) panel.hidePopover();
    });
    if (restoring) panel.showPopover();
  }

  async #start() {
    if (!this.#panel.dataset.url) return;
    const ui = await (this.#started ??= this.#load());
    if (!ui) this.#started = null;
    return ui;
  }

  async #load() {
    const panel = this.#panel;
    const [response, app] = await Promise.all([
      fetch(panel.dataset.url),
      import("./page/app.js"),
    ]).catch(() => []);
    if (!response?.ok) {
      for (const gate of panel.children)
        gate.hidden = gate.dataset.gate !== (response?.status === 401 ? "login" : "failed");
      return;
    }
    panel.innerHTML = await response.text();
    const root = panel.firstElementChild;
    root.dataset.context = panel.dataset.context;
    // Each tab goes on with its own session as the user moves from page to page.
    const tab = new Store(
      "sessionStorage",
      root.dataset.root,
      root.dataset.owner,
      root.dataset.agent,
    );
    const ui = app.start(root, tab.get("session"));
    for (const change of ["named", "opened"]) ui.on(change, (id) => tab.set("session", id));
    return ui;
  }
}

if (!customElements.get("aiui-chat")) customElements.define("aiui-chat", ChatElement);

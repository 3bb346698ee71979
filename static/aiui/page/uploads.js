// Attaching files: the picker, drag and drop, paste, and the tray that shows them.
import { randomId } from "../outbox.js";
import { ignoreProblem } from "./ui.js";
import { isListed } from "./waiting.js";

const keyOf = (file) => file.key ?? file.id;

export function uploads(ui) {
  const { tray, picker, composer } = ui.refs;
  const { chat, drafts, texts, signal } = ui;
  const { root, maxBytes, maxFiles } = ui.root.dataset;
  /** By `key`, this tab's files that the server does not have yet. */
  const local = new Map();
  let nodes = new Map();

  function attach(blobs) {
    for (const blob of blobs) {
      const { files } = drafts.get();
      if (files.length >= maxFiles) return ui.warn(texts.tooMany);
      const key = randomId();
      const error = blob.size > maxBytes ? texts.tooLarge : undefined;
      drafts.set({ files: [...files, { key, filename: blob.name, error }] });
      if (!error) post(key, blob);
    }
    ui.focusInput();
  }

  // Unlike fetch, XMLHttpRequest reports how much has been sent.
  function post(key, blob, session, isRetry) {
    // A new chat gets its id from its first file, but is named only when a message is sent.
    session ??=
      ui.state.sessionId ?? drafts.get().files.find((one) => one.session)?.session ?? randomId();
    const request = new XMLHttpRequest();
    const upload = { blob, request, session };
    local.set(key, upload);
    update(key, { session, error: undefined });
    const form = new FormData();
    form.append("session_id", session);
    form.append("existing", isListed(ui, session));
    form.append("file", blob);
    request.open("POST", `${root}api/chat/attachments`);
    request.setRequestHeader("X-CSRFToken", ui.root.dataset.csrf);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => {
      upload.progress = loaded / (total || 1);
      draw();
    };
    request.onloadend = async () => {
      const { status, response } = request;
      const renewed = status === 403 && !isRetry && (await ui.checkLogin().catch(() => false));
      if (local.get(key) !== upload) return;
      if (renewed) return post(key, blob, session, true);
      upload.request = null;
      if (status < 300 && response?.id) {
        update(key, response);
        return local.delete(key);
      }
      if (response?.code === "session_deleted") return ui.emit("deleted", session);
      const error = response?.error ?? { 0: texts.unreachable, 413: texts.refusedSize }[status];
      update(key, { error: error ?? texts.failed });
      ui.announce(`${blob.name}: ${error ?? texts.failed}`);
    };
    request.send(form);
  }

  /** Changes a file wherever it now is: in a draft, or in a message that waits for it. */
  function update(key, change) {
    const has = ({ files }) => files?.some((file) => file.key === key);
    const changed = ({ files }) =>
      files.map((file) => (file.key === key ? { ...file, ...change } : file));
    const { session } = local.get(key);
    for (const id of [session, null]) {
      if (has(drafts.get(id))) drafts.set({ files: changed(drafts.get(id)) }, id);
    }
    const sends = ui.state.waiting.filter((send) => send.session_id === session);
    const send = sends.find(has);
    if (!send) return;
    chat.setFiles(send.client_id, changed(send));
    if (!change.error) return;
    const refused = chat.withdraw(send.client_id);
    const behind = sends.indexOf(send);
    ui.emit("unsendable", { session_id: session, error: texts.notAttached, refused, behind });
  }

  function cancel(key) {
    const { request } = local.get(key) ?? {};
    local.delete(key);
    request?.abort();
  }

  function draw() {
    const { files } = drafts.get();
    // Failed files come first, since the tray of a small screen shows only a few.
    const sorted = files.toSorted((one, other) => !one.error - !other.error);
    nodes = new Map(sorted.map((file) => [keyOf(file), drawFile(file)]));
    const items = [...nodes.values()];
    tray.hidden = !items.length;
    if (items.length === tray.children.length && items.every((li, at) => li === tray.children[at]))
      return;
    tray.replaceChildren(...items);
    if (sorted[0]?.error) tray.scrollTop = 0;
  }

  function drawFile(file) {
    const { id, filename, error, note } = file;
    const key = keyOf(file);
    const node = nodes.get(key) ?? ui.piece("upload");
    const [image, name, progress, small, retry] = node.querySelectorAll(
      "img, bdi, progress, small, button",
    );
    node.dataset.key = key;
    node.toggleAttribute("data-failed", Boolean(error));
    name.textContent = node.title = filename;
    small.textContent = error ?? note ?? "";
    progress.hidden = Boolean(id || error);
    progress.value = local.get(key)?.progress ?? 0;
    retry.hidden = !error || !local.has(key);
    if (file.kind === "image" && image.hidden)
      Object.assign(image, { src: file.preview_url ?? file.url, hidden: false });
    return node;
  }

  ui.action("attach", () => picker.click());
  picker.addEventListener("change", () => {
    attach([...picker.files]);
    picker.value = "";
  });
  ui.action("retry-upload", (button) => {
    const { key } = button.closest("li").dataset;
    ui.warn();
    post(key, local.get(key).blob);
    ui.focusInput();
  });
  ui.action("detach", (button) => {
    const { files } = drafts.get();
    const file = files.find((one) => keyOf(one) === button.closest("li").dataset.key);
    cancel(file.key);
    drafts.set({ files: files.filter((one) => one !== file) });
    if (file.id) ui.request(`api/chat/attachments/${file.id}`, "DELETE").catch(ignoreProblem);
    ui.warn();
    ui.focusInput();
  });
  ui.on("deleted", (id) => local.forEach(({ session }, key) => session === id && cancel(key)));

  // A file's bytes do not outlive the page, and no other tab could finish its upload.
  function interrupt() {
    for (const [key, { request }] of local) {
      if (!request) continue;
      update(key, { error: texts.attachAgain });
      cancel(key);
    }
  }
  addEventListener("pagehide", interrupt, { signal });
  signal.addEventListener("abort", interrupt);

  function take({ items }) {
    const given = [...items].filter(({ kind }) => kind === "file");
    const files = given.filter((item) => !item.webkitGetAsEntry()?.isDirectory);
    attach(files.map((item) => item.getAsFile()));
    if (files.length < given.length) ui.warn(texts.folder);
  }

  // Office programs put a picture of the selection beside its text, and the text is what is meant.
  // A file manager puts a file's name beside the file.
  function paste(event) {
    if (ui.root.getRootNode() !== document && !ui.root.matches(":focus-within")) return;
    const files = [...event.clipboardData.files];
    const lines = event.clipboardData.getData("text/plain").match(/\S.*/g) ?? [];
    if (!files.length || !lines.every((line) => files.some(({ name }) => line.endsWith(name))))
      return;
    event.preventDefault();
    take(event.clipboardData);
  }
  document.addEventListener("paste", paste, { signal });

  for (const type of ["dragover", "dragleave", "drop"]) {
    ui.root.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      composer.toggleAttribute("data-dragging", type === "dragover");
      if (type === "drop") take(event.dataTransfer);
    });
  }

  ui.on("drafts", draw);
  ui.on("opened", draw);
  draw();
}

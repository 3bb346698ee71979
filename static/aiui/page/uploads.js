// Attaching files: the picker, drag and drop, paste, and the tray that shows them.
import { ignoreProblem } from "./ui.js";

/** `current()` is the draft that is shown; `changed(draft)` is told of each change to one. */
export function uploads(ui, current, changed) {
  const { tray, picker, input, composer } = ui.refs;
  const { root, csrf, maxBytes, maxFiles } = ui.root.dataset;
  const nodes = new WeakMap();

  function attach(files) {
    const draft = current();
    for (const file of files) {
      if (draft.uploads.length >= maxFiles) {
        ui.warn(ui.texts.tooMany);
        break;
      }
      const upload = { name: file.name, progress: 0 };
      draft.uploads.push(upload);
      if (file.size > maxBytes) upload.error = ui.texts.tooLarge;
      else post(file, upload, () => changed(draft));
    }
    changed(draft);
    ui.focusInput();
  }

  // Unlike fetch, XMLHttpRequest reports how much has been sent.
  function post(file, upload, report) {
    const request = (upload.request = new XMLHttpRequest());
    const form = new FormData();
    form.append("session_id", ui.chat.ensureSession());
    form.append("file", file);
    request.open("POST", `${root}api/chat/attachments`);
    request.setRequestHeader("X-CSRFToken", csrf);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => {
      upload.progress = loaded / (total || 1);
      draw();
    };
    request.onloadend = () => {
      const { status, response } = request;
      const fallback = { 0: ui.texts.unreachable, 413: ui.texts.refusedSize }[status];
      if (status < 300 && response?.id) upload.file = response;
      else upload.error = response?.error ?? fallback ?? ui.texts.failed;
      if (upload.error) ui.announce(`${upload.name}: ${upload.error}`);
      report();
    };
    request.send(form);
  }

  function draw() {
    const items = current().uploads.map((upload) => {
      const node = nodes.get(upload) ?? nodes.set(upload, ui.piece("upload")).get(upload);
      const { name, file, error, progress } = upload;
      node.toggleAttribute("data-failed", Boolean(error));
      node.querySelector("bdi").textContent = node.title = name;
      node.querySelector("small").textContent = error ?? file?.note ?? "";
      Object.assign(node.querySelector("progress"), {
        value: progress ?? 1,
        hidden: Boolean(file || error),
      });
      const image = node.querySelector("img");
      if (file?.kind === "image" && image.hidden) {
        Object.assign(image, { src: file.preview_url ?? file.url, hidden: false });
      }
      return node;
    });
    const same =
      items.length === tray.children.length &&
      items.every((node, at) => node === tray.children[at]);
    if (!same) tray.replaceChildren(...items);
    tray.hidden = !items.length;
  }

  ui.action("attach", () => picker.click());
  picker.addEventListener("change", () => {
    attach([...picker.files]);
    picker.value = "";
  });

  ui.action("detach", (button) => {
    const draft = current();
    const [{ request, file }] = draft.uploads.splice(
      [...tray.children].indexOf(button.closest("li")),
      1,
    );
    if (request) request.onloadend = null;
    request?.abort();
    if (file) ui.request(`api/chat/attachments/${file.id}`, "DELETE").catch(ignoreProblem);
    ui.warn();
    changed(draft);
    ui.focusInput();
  });

  // Office programs put a picture of the selection beside its text, and the text is what is meant.
  // A file manager puts a file's name beside the file.
  input.addEventListener("paste", (event) => {
    const files = [...event.clipboardData.files];
    const lines = event.clipboardData
      .getData("text/plain")
      .split(/[\r\n]+/)
      .filter((line) => line.trim());
    if (!files.length || !lines.every((line) => files.some(({ name }) => line.endsWith(name))))
      return;
    event.preventDefault();
    attach(files);
  });

  for (const type of ["dragover", "dragleave", "drop"]) {
    ui.root.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      composer.toggleAttribute("data-dragging", type === "dragover");
      if (type === "drop") attach([...event.dataTransfer.files]);
    });
  }

  return { draw };
}

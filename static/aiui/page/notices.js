// Says what the connection is doing and why something was refused, and tells a screen reader
// when a reply has ended or asks something.

const MAX_SPOKEN = 2000;

export function notices(ui) {
  const { offline, wsgi, signedOut, thread } = ui.refs;

  ui.watch("connection", (connection) => {
    if (connection === "online") delete ui.root.dataset.wsgi;
    wsgi.hidden = !ui.needsAsgi;
    offline.hidden = connection !== "offline" || ui.needsAsgi;
    signedOut.hidden = connection !== "signed-out";
  });
  ui.action("reload", () => location.reload());
  ui.action("dismiss", () => {
    ui.warn();
    ui.focusInput();
  });
  ui.on("opened", () => ui.warn());

  ui.chat.onFrame((frame) => {
    if (frame.type === "error" && frame.code !== "unauthenticated") {
      ui.warn(frame.code === "too_long" ? ui.texts.tooLong : frame.error);
    } else if (frame.type === "run_paused") {
      ui.announce(frame.question);
    } else if (["run_completed", "run_error", "run_cancelled"].includes(frame.type)) {
      const reply = thread.lastElementChild;
      const outcome = reply.querySelector(".aiui-outcome p")?.textContent;
      const text = [...reply.querySelectorAll(".aiui-text")]
        .map((part) => part.innerText)
        .join(" ");
      ui.announce(outcome ?? `${ui.texts.finished} ${text.slice(0, MAX_SPOKEN)}`);
    }
  });
}

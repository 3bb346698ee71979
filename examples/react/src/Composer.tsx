import { type SubmitEvent, useEffect, useState } from "react";

import { chat } from "./chat";

export function Composer({ running }: { running: boolean }) {
  const [draft, setDraft] = useState("");

  useEffect(
    () =>
      chat.onFrame((frame) => {
        if (frame.type !== "error" || frame.refused?.type !== "chat") return;
        const { content = "" } = frame.refused;
        setDraft((typed) => content + typed);
      }),
    [],
  );

  function submit(event: SubmitEvent) {
    event.preventDefault();
    setDraft("");
    chat.send({ content: draft });
  }

  return (
    <form onSubmit={submit}>
      <input aria-label="Message" value={draft} onChange={(e) => setDraft(e.target.value)} />
      <button disabled={!draft.trim()}>Send</button>
      <button type="button" disabled={!running} onClick={() => chat.stop()}>
        Stop
      </button>
    </form>
  );
}

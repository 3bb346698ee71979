import { useSyncExternalStore } from "react";

// In your own app, copy the client from the installed package: see docs/front-ends.md.
import { ChatClient } from "../../../static/aiui/client.js";

export type * from "../../../static/aiui/client.js";

export const chat = new ChatClient({
  url: "/",
  sessionId: location.hash.slice(1) || null,
  storage: sessionStorage,
});

export const useChat = () => useSyncExternalStore(chat.subscribe, chat.getSnapshot);

import { useEffect } from "react";

import { chat, sessionInAddress } from "./chat";

/** Keeps the address and the shown session in step, in both directions. */
export function useAddress(sessionId: string | null) {
  useEffect(() => {
    if (sessionId !== sessionInAddress()) history.replaceState(null, "", `#${sessionId ?? ""}`);
  }, [sessionId]);

  useEffect(() => {
    const open = () => chat.open(sessionInAddress());
    addEventListener("hashchange", open);
    return () => removeEventListener("hashchange", open);
  }, []);
}

/** Follows the end of the page as it grows, unless the user has scrolled up. */
export function useFollowing(sessionId: string | null) {
  useEffect(() => {
    const page = document.documentElement;
    let height = 0;
    const observer = new ResizeObserver(() => {
      const wasAtEnd = height - page.scrollTop - page.clientHeight < 80;
      height = page.scrollHeight;
      if (wasAtEnd) page.scrollTop = height;
    });
    observer.observe(document.body);
    return () => observer.disconnect();
  }, [sessionId]);
}

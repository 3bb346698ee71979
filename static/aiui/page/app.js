import { agentPicker } from "./agents.js";
import { composer } from "./composer.js";
import { messageActions } from "./message-actions.js";
import { notices } from "./notices.js";
import { questions } from "./questions.js";
import { scrolling } from "./scrolling.js";
import { sessionMenu } from "./session-menu.js";
import { sidebar } from "./sidebar.js";
import { thread } from "./thread.js";
import { Ui } from "./ui.js";
import { viewer } from "./viewer.js";

const FEATURES = [
  thread,
  scrolling,
  agentPicker,
  composer,
  messageActions,
  questions,
  viewer,
  sidebar,
  sessionMenu,
  notices,
];

/** Brings the HTML of `aiui/chat/shell.html` to life. */
export function start(root, sessionId = root.dataset.session) {
  const ui = new Ui(root, sessionId || null);
  for (const feature of FEATURES) feature(ui);
  return ui;
}

// Drives npm's AG-UI client: node ag_ui.js '{"url", "token", "threadId", "steps"}'.
// A step says something, or answers the open interrupt; first it may `forget` the messages from an
// index on, or `restore` those of an earlier step. It prints what each step led to.
import { HttpAgent } from "@ag-ui/client";

const { url, token, threadId, steps } = JSON.parse(process.argv[2]);
const agent = new HttpAgent({ url, threadId, headers: { Authorization: `Bearer ${token}` } });
const results = [];

for (const { say, id, forget, restore, resume, abortAt } of steps) {
  const events = [];
  const parameters = {};
  if (forget !== undefined) agent.setMessages(agent.messages.slice(0, forget));
  if (restore !== undefined) agent.setMessages(results[restore].messages);
  if (say) agent.addMessage({ id: id ?? crypto.randomUUID(), role: "user", content: say });
  if (resume) {
    const [interrupt] = results.at(-1).events.at(-1).outcome.interrupts;
    parameters.resume = [{ interruptId: interrupt.id, status: "resolved", ...resume }];
  }
  const onEvent = ({ event }) => {
    events.push(event);
    if (event.type === abortAt) agent.abortRun();
  };
  const error = await agent.runAgent(parameters, { onEvent }).then(() => null, String);
  results.push({ events, error, messages: structuredClone(agent.messages) });
}
console.log(JSON.stringify(results));

// The agent picker, and the welcome text and starters that go with its choice.

export function agentPicker(ui) {
  const { agent: picker } = ui.refs;

  function show() {
    for (const node of ui.root.querySelectorAll("[data-for-agent]")) {
      node.hidden = node.dataset.forAgent !== picker.value;
    }
  }

  // A chat goes on with the agent that last replied in it, until the user picks another.
  let picked = false;
  picker.addEventListener("change", () => {
    picked = true;
    show();
  });
  ui.on("opened", () => (picked = false));
  ui.chat.onFrame(({ type, messages }) => {
    const name = type === "snapshot" && messages.at(-1)?.agent_name;
    if (picked || ![...picker.options].some((option) => option.value === name)) return;
    picker.value = name;
    show();
  });
}

export const chosenAgent = (ui) => ui.root.dataset.agent || ui.refs.agent.value;

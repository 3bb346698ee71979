"""What the built-in agent tells a model in words of its own."""

import json

from django_aiui.providers.context import RunContext

ABOUT_TOOLS = (
    "The user already sees every image and file that a tool returns, so do not link or embed them."
)
CRITIQUE = (
    "Review your last answer against my request, for errors, omissions and unclear parts. "
    "List what should change, briefly. If nothing should, reply with only: OK"
)
REVISE = (
    "Now write the improved answer in full, in the language of the original. "
    "Do not mention the review."
)
NO_REPLY = "[No answer was given.]"
UNFINISHED_CALL = "The call was stopped before it returned a result."
TOOL_IMAGES = "[These images are from the tool results above. The user can see them too.]"


def system_prompt(run: RunContext, instructions: str = "") -> str:
    """From the agent's fields and the page's context. `instructions` is for an agent with none."""
    agent = run.agent
    page = json.dumps(dict(run.page), ensure_ascii=False, default=str) if run.page else ""
    sections = (
        agent.role and f"Your role: {agent.role}",
        agent.goal and f"Your goal: {agent.goal}",
        agent.backstory and f"Your background: {agent.backstory}",
        agent.instructions or instructions,
        page and f"Data about the page that the user has open: {page}",
    )
    return "\n\n".join(filter(None, sections))

import asyncio
from collections import Counter, defaultdict

from asgiref.sync import sync_to_async
from office.context import seen
from office.models import Note

from django_aiui import post_message, run_agent
from django_aiui.providers import RunContext, ask, tool

arrived = Counter()
gates = defaultdict(asyncio.Event)


@tool
def look() -> list:
    """The context of a sync tool."""
    return seen()


@tool
async def alook() -> list:
    """The context of an async tool, and of the thread that it calls into."""
    return [seen(), await sync_to_async(seen)()]


@tool
def note(text: str) -> list:
    """Add a note, and list them all."""
    Note.objects.create(text=text)
    return [each.text for each in Note.objects.order_by("pk")]


@tool
async def anote(text: str) -> list:
    """The same through the async ORM."""
    await Note.objects.acreate(text=text)
    return [each.text async for each in Note.objects.order_by("pk")]


@tool(needs_approval=True, permission="office.add_note")
def approved_note(text: str) -> list:
    """The same after an approval."""
    Note.objects.create(text=text)
    return [each.text for each in Note.objects.order_by("pk")]


@tool
async def count_and_ask() -> str:
    """Use the database, and then wait for the user."""
    return await ask(f"Keep {await Note.objects.acount()} notes?")


@tool
def count_and_ask_in_thread() -> str:
    """The same in a sync tool."""
    return ask(f"Keep {Note.objects.count()} notes?")


@tool
async def hold(gate: str) -> str:
    """Wait until the test opens the gate."""
    arrived[gate] += 1
    await gates[gate].wait()
    return "Released"


@tool
def delegate(text: str, run: RunContext) -> str:
    """Post to one other session, and run the agent in another."""
    post_message(text, user=run.user, session_id="posted")
    return run_agent(f"note text={text}", user=run.user, session_id="delegated").content

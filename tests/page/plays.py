"""The replies that the page's tests ask the server for."""

import asyncio
import io
import wave
from base64 import b64encode
from pathlib import Path

from PIL import Image

from django_aiui.providers import RunEvent, RunEventType
from django_aiui.providers.context import current_run
from django_aiui.providers.tools import call_tool, tool

TEXT = """## Third quarter

Revenue grew **12%**, ~~not 9%~~, led by *pens*. See https://example.com/report and `sales.csv`.

- North: 120 orders
- South: 95 orders

| item | count |
|---|--:|
| pen | 4 |
| ink | 12 |

```python
def total(items):
    return sum(item.price for item in items)  # net
```

The margin is $m = \\frac{p - c}{p}$.

مرحبا بالعالم، هذه فقرة.
"""


def picture(size=(640, 360), colour="teal", format="PNG"):
    data = io.BytesIO()
    Image.new("RGB", size, colour).save(data, format)
    return data.getvalue()


def silence():
    data = io.BytesIO()
    with wave.open(data, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000 * 5))
    return data.getvalue()


def data_url(data, kind):
    return f"data:{kind};base64,{b64encode(data).decode()}"


async def passing(gates, name):
    """Waits until the test makes the file `name` in the folder `gates`."""
    while not Path(gates, str(name)).exists():
        await asyncio.sleep(0.01)


async def typed(text, size=7):
    for start in range(0, len(text), size):
        yield RunEvent.text(text[start : start + size])
        await asyncio.sleep(0.005)


async def say(text):
    yield RunEvent.text(text)


async def count(gates, stops, end=300, gap=" "):
    for number in range(1, end + 1):
        yield RunEvent.text(f"{number}{gap}")
        await asyncio.sleep(0.002)
        if number in stops:
            await passing(gates, number)


async def report(gates):
    yield RunEvent.text("Let me **draw** that.")
    yield RunEvent.tool_started("chart", {"title": "Sales"}, "c1")
    await passing(gates, "tool")
    yield RunEvent.tool_completed("chart", data_url(picture(), "image/png"), "c1")
    yield RunEvent.text("First half. ")
    await passing(gates, "text")
    yield RunEvent.text("Second half.")
    await passing(gates, "never")


async def everything(final=None, fail=False):
    for token in ("The user wants ", "a *report*.\n\n", "First the stock."):
        yield RunEvent.reasoning(token)
        await asyncio.sleep(0.06)
    yield RunEvent.narration("I will look that up.")
    yield RunEvent.tool_started("web_search", {"query": "pen prices"}, "a")
    yield RunEvent.tool_started("stock", {"item": "<b>ink</b>"}, "b")
    yield RunEvent.tool_completed("stock", None, "b", error="The warehouse did not answer.")
    yield RunEvent.tool_completed("web_search", [{"title": "Pens", "price": 4}], "a")
    yield RunEvent.tool_started("chart", {"title": "Sales"}, "c")
    yield RunEvent.tool_completed("chart", picture(), "c")
    async for event in typed(TEXT):
        yield event
    for member in ("Researcher", "Writer"):
        yield RunEvent(RunEventType.TEAM_RUN_STARTED, agent_name=member)
    for word in ("One ", "two ", "three."):
        for member in ("Researcher", "Writer"):
            yield RunEvent(RunEventType.TEAM_RUN_CONTENT, token=word, agent_name=member)
    yield RunEvent(RunEventType.TEAM_RUN_COMPLETED, agent_name="Researcher")
    yield RunEvent(RunEventType.TEAM_RUN_COMPLETED, content="Rewritten.", agent_name="Writer")
    yield RunEvent(RunEventType.MEMORY_UPDATE_STARTED, extra_data={"likes": "pens"})
    yield RunEvent(RunEventType.MEMORY_UPDATE_COMPLETED, extra_data={"likes": "pens"})
    sources = [
        {"name": "Price list", "url": "https://example.com/prices", "content": "Pens cost 4."},
        {"name": "Trap", "url": "javascript:alert(1)"},
    ]
    yield RunEvent.sources("pen prices", sources)
    yield RunEvent.tool_started("left_running", {}, "d")
    if fail:
        raise KeyError("secret-dsn")
    yield RunEvent.completed(final)


async def show(elements):
    for element in elements:
        yield RunEvent.element(element)


async def every_element(display="inline"):
    pdf = data_url(picture(format="PDF"), "application/pdf")
    for element in (
        {"type": "image", "name": "a.png", "alt": "Teal", "url": data_url(picture(), "image/png")},
        {"type": "pdf", "name": "report.pdf", "url": pdf},
        # Any local address will do for a player that is only looked at.
        {"type": "video", "name": "Tour", "url": "/static/aiui/icon.svg", "loop": True},
        {"type": "audio", "name": "Silence", "url": data_url(silence(), "audio/wav")},
        {"type": "file", "name": "rows.csv", "url": data_url(b"a,b\n" * 512, "text/csv")},
        {
            "type": "code",
            "name": "total.py",
            "content": "def f():\n\treturn '<b>'",
            "language": "py",
        },
    ):
        yield RunEvent.element({**element, "display": display})


async def ask(options=()):
    answer = await current_run.get().channel.ask("Which size?", options)
    yield RunEvent.text(f"You said {answer}.")


async def refund():
    yield RunEvent.tool_started("refund", {"order": 7, "amount": "19.90"}, "r")
    allowed = await current_run.get().channel.approve("r")
    yield RunEvent.tool_completed("refund", allowed, "r")
    yield RunEvent.text("Refunded." if allowed else "Left alone.")


@tool(needs_approval=True)
def pay_back(order: int) -> str:
    """Refund an order."""
    return f"Order {order} is refunded."


async def refund_with_a_tool():
    called = await call_tool(pay_back, {"order": 7}, current_run.get())
    yield RunEvent.text(called.error or called.value)


async def refunds(orders):
    for order in orders:
        yield RunEvent.tool_started("refund", {"order": order}, f"r{order}")
        allowed = await current_run.get().channel.approve(f"r{order}")
        yield RunEvent.tool_completed("refund", allowed, f"r{order}")


async def refund_then_count(gates):
    yield RunEvent.text("Line\n\n" * 40)
    yield RunEvent.tool_started("refund", {}, "r")
    allowed = await current_run.get().channel.approve("r")
    yield RunEvent.tool_completed("refund", allowed, "r")
    yield RunEvent.text("More\n\n" * 20)
    await passing(gates, "end")
    yield RunEvent.text("More\n\n" * 20 + "The end.")


async def whereabouts():
    run = current_run.get()
    files = [file.filename for file in run.attachments]
    yield RunEvent.text(f"`agent={run.agent.name} page={dict(run.page)} files={files}`")


async def run_id():
    yield RunEvent.text(f"Run {current_run.get().run_id}")


async def huge(gates):
    yield RunEvent.text("```\n" + ("<" * 100 + "\n") * 4000 + "```\n\n")
    yield RunEvent.text("Still going.\n\n")
    await passing(gates, "end")
    yield RunEvent.text("The end.")


async def tall_picture(gates):
    yield RunEvent.text("Line\n\n" * 40)
    await passing(gates, "picture")
    yield RunEvent.element(picture((400, 3000)))
    yield RunEvent.text("Below it.")


async def echo(url):
    yield RunEvent.tool_started("fetch", {"url": url}, "e")
    yield RunEvent.tool_completed("fetch", url, "e")


async def searches(count):
    for number in range(count):
        yield RunEvent.tool_started("search", {"page": number}, f"s{number}")
        await asyncio.sleep(0.02)
        yield RunEvent.tool_completed("search", "Nothing.", f"s{number}")

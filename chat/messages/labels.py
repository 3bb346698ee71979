"""The words and icon on a tool card."""

import re
from typing import Any

import orjson

# A word in the tool's name, its icon, and the verb that introduces the first text argument.
KINDS: list[tuple[set[str], str, str]] = [
    ({"search", "find", "google", "duckduckgo", "tavily"}, "🔍", "Searching for"),
    ({"calculator", "calculate", "calc", "math"}, "🧮", "Calculating"),
    ({"chart", "plot", "graph"}, "📊", ""),
    ({"image", "draw", "picture", "screenshot"}, "🎨", ""),
    ({"fetch", "crawl", "scrape", "browse", "url", "web", "http"}, "🌐", ""),
    ({"weather", "forecast"}, "⛅", ""),
    ({"mail", "email"}, "✉️", ""),
    ({"sql", "database", "query"}, "🗄️", ""),
    ({"code", "python", "execute", "shell", "command"}, "💻", ""),
    ({"file", "files", "read", "write", "document", "pdf"}, "📄", ""),
]
OTHER: tuple[set[str], str, str] = (set(), "🔧", "")
SUMMARY_CHARS = 120


def one_line(text: str, width: int) -> str:
    line = " ".join(text[: width * 20].split())
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def describe(name: str, args: dict[str, Any], icon: str = "", label: str = "") -> tuple[str, str]:
    """A call's icon, and its description, which starts with that icon."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().split()
    _, usual_icon, verb = next((kind for kind in KINDS if kind[0] & set(words)), OTHER)
    icon = icon or usual_icon
    title = label or " ".join(words).capitalize() or name
    plain = [value for value in args.values() if type(value) in (str, int, float) and value != ""]
    subject = args.get("query") or args.get("title") or args.get("prompt") or next(iter(plain), "")
    if subject not in plain:
        return icon, f"{icon} {title}"
    shown = one_line(str(subject), 60)
    return icon, f"{icon} {verb} '{shown}'" if verb and not label else f"{icon} {title}: {shown}"


def summarise(result: Any, elements: list[Any]) -> str:
    if elements:
        kinds = {element["type"] for element in elements}
        return _count(len(elements), kinds.pop() if len(kinds) == 1 else "element")
    if result is None or result == "":
        return "Done"
    if isinstance(result, list):
        return _count(len(result), "result")
    return one_line(result if isinstance(result, str) else _fields(result), SUMMARY_CHARS)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _fields(value: Any) -> str:
    if isinstance(value, dict) and value:
        return ", ".join(f"{key}: {_brief(each)}" for key, each in list(value.items())[:12])
    return _brief(value)


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return _count(len(value), "item")
    if isinstance(value, dict):
        return "{…}" if value else "{}"
    return value[:SUMMARY_CHARS] if isinstance(value, str) else orjson.dumps(value).decode()

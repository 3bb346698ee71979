"""The client in Chromium, as the page's global `chat`."""

from pathlib import Path

RIG = Path(__file__).with_suffix(".js").read_text()
EMPTY_PAGE = "/static/aiui/outbox.js"


class Rig:
    def __init__(self, page):
        self.page = page
        self.run = page.evaluate
        self.run(RIG)

    def connect(self, options="{}", until="online"):
        self.run(f"() => {{ window.chat = connect({options}) }}")
        self.until(f"s.connection == '{until}' && (chat.frames.length || !s.sessionId)")
        return self

    def until(self, condition):
        """Wait for a JavaScript condition on the state `s` and its `last` message."""
        names = "const s = chat.getSnapshot(), last = s.messages.at(-1)"
        self.page.wait_for_function(f"() => {{ {names}; return {condition} }}")
        return self.state

    def send(self, content, **draft):
        return self.run("draft => chat.send(draft)", {"content": content, **draft})

    def say(self, content, **draft):
        self.send(content, **draft)
        return self.until("!s.running")

    def reload(self):
        self.page.reload()
        self.run(RIG)

    def stored(self):
        """The outbox's entries in the browser's storage."""
        values = self.run("Object.values(localStorage).map((json) => JSON.parse(json))")
        return [value for value in values if isinstance(value, dict)]

    @property
    def state(self):
        return self.run("JSON.parse(JSON.stringify(chat.getSnapshot()))")

    def frames(self, *types):
        frames = self.run("JSON.parse(JSON.stringify(chat.frames))")
        return [frame for frame in frames if not types or frame["type"] in types]

"""Firefox, able to reach nothing but loopback, driven over WebDriver BiDi.

Playwright drives only its own build of Firefox: on Firefox ESR it sends commands that are unknown.
"""

import itertools
import json
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

from websockets.sync.client import connect

from tests.harness.processes import Process, free_port, program, until

ENTER = "\ue007"
# `$` and `$$` look inside an embedded chat too.
HELPERS = """
const $$ = (css) => [document, document.querySelector("aiui-chat")?.shadowRoot]
  .flatMap((root) => [...(root?.querySelectorAll(css) ?? [])]);
const $ = (css) => $$(css).findLast((node) => node.checkVisibility());
"""


class ScriptError(Exception):
    pass


@contextmanager
def firefox():
    path = program("firefox-esr")
    # Firefox sends all but loopback to its proxy, and nothing listens on this port.
    with tempfile.TemporaryDirectory() as profile, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        preferences = {
            "network.proxy.type": 1,
            "network.proxy.socks": "127.0.0.1",
            "network.proxy.socks_port": closed.getsockname()[1],
            "network.proxy.socks5_remote_dns": True,
            "network.proxy.allow_bypass": False,
            "network.proxy.failover_direct": False,
            "network.dns.disabled": True,
            "network.trr.mode": 5,
            "network.captive-portal-service.enabled": False,
            "network.connectivity-service.enabled": False,
        }
        lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in preferences.items())
        Path(profile, "user.js").write_text("\n".join(lines))
        port = free_port()
        command = [path, "--headless", "--profile", profile, "--remote-debugging-port", port]
        with Process(command, port, {"HOME": profile}) as process:
            until(lambda: "WebDriver BiDi listening" in process.log, timeout=90)
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, max_size=None) as link:
                yield Firefox(link)
            process.terminate()  # Unlike a kill, it ends the child processes that use the profile.


class Firefox:
    def __init__(self, link):
        self._link = link
        self._ids = itertools.count(1)
        self._profiles = []
        self.problems = []
        """The errors of every tab."""
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])

    def send(self, method, **params):
        number = next(self._ids)
        self._link.send(json.dumps({"id": number, "method": method, "params": params}))
        while (answer := json.loads(self._link.recv(60))).get("id") != number:
            if answer["params"].get("level") == "error":
                self.problems.append(answer["params"]["text"])
        if answer["type"] == "error":
            raise ScriptError(f"{method}: {answer['message']}")
        return answer["result"]

    def open(self, client, path="/", width=1280, height=900):
        """A tab in a profile of its own, logged in as `client` is."""
        profile = self.send("browser.createUserContext")["userContext"]
        self._profiles.append(profile)
        if client.session_key:
            value = {"type": "string", "value": client.session_key}
            self.send(
                "storage.setCookie",
                cookie={"name": "sessionid", "value": value, "domain": "127.0.0.1"},
                partition={"type": "storageKey", "userContext": profile},
            )
        return Tab(self, profile, {"width": width, "height": height}).goto(client.url + path)

    def close_tabs(self):
        while self._profiles:
            self.send("browser.removeUserContext", userContext=self._profiles.pop())
        self.problems.clear()


class Tab:
    """A selector means the last element that it matches and that is visible."""

    def __init__(self, browser, profile, viewport):
        self._browser, self._profile, self._viewport = browser, profile, viewport
        created = browser.send("browsingContext.create", type="tab", userContext=profile)
        self._context = created["context"]
        self._send("browsingContext.setViewport", viewport=viewport)

    def _send(self, method, **params):
        return self._browser.send(method, context=self._context, **params)

    def new_tab(self, url):
        """Another tab of the same profile."""
        return Tab(self._browser, self._profile, self._viewport).goto(url)

    def goto(self, url):
        self._send("browsingContext.navigate", url=url, wait="complete")
        return self

    def reload(self):
        self._send("browsingContext.reload", wait="complete")

    def back(self):
        self._send("browsingContext.traverseHistory", delta=-1)

    def evaluate(self, expression):
        """The value of a JavaScript expression, by way of JSON."""
        answer = self._browser.send(
            "script.evaluate",
            expression=f"(async () => {{ {HELPERS} "
            f"return JSON.stringify((await ({expression})) ?? null); }})()",
            target={"context": self._context},
            awaitPromise=True,
        )
        if answer["type"] == "exception":
            raise ScriptError(answer["exceptionDetails"]["text"])
        return json.loads(answer["result"]["value"])

    def wait_for(self, expression):
        """Its first true value. An error counts as false, since the page may still be loading."""
        last = None

        def value():
            nonlocal last
            try:
                last = self.evaluate(expression)
            except ScriptError as error:
                last = error
                return None
            return last

        try:
            return until(value, every=0.05)
        except AssertionError:
            raise AssertionError(f"{expression} is still {last!r}") from None

    def wait_for_text(self, selector, text):
        self.wait_for(f"$({selector!r}).textContent.includes({text!r})")

    def click(self, selector, again_after_ms=None):
        """With the mouse, once it is enabled; and perhaps a second time, at the same place."""
        self._send("browsingContext.activate")
        x, y = self.wait_for(f"""((node) => {{
          if (node.disabled) return;
          node.scrollIntoView({{block: "nearest"}});
          const {{x, y, width, height}} = node.getBoundingClientRect();
          const point = [x + width / 2, y + height / 2].map(Math.round);
          return node.contains(node.getRootNode().elementFromPoint(...point)) && point;
        }})($({selector!r}))""")
        press = [{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        again = [{"type": "pause", "duration": again_after_ms}, *press] if again_after_ms else []
        self._perform("pointer", [{"type": "pointerMove", "x": x, "y": y}, *press, *again])

    def type(self, selector, text):
        """Types into a field. `text` may hold `ENTER`."""
        self.click(selector)
        keys = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self._perform("key", keys)

    def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._send("input.performActions", actions=[source])

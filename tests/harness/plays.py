"""Lets a chat message name the function of a test that the server runs as its provider."""

import json

from django.utils.module_loading import import_string

from django_aiui.providers import BaseProvider


def play(function, **kwargs):
    """A message that runs `function(**kwargs)`: a module-level async generator of events.

    It finds its `RunContext` in `current_run`.
    """
    return json.dumps({"play": f"{function.__module__}.{function.__qualname__}", **kwargs})


class Player(BaseProvider):
    """Runs a play, and hands any other message to the demo agent."""

    def __init__(self):
        self.demo = import_string("django_aiui.providers.demo.DemoAgent")()
        self.starters = self.demo.starters

    def run(self, message, **context):
        if not message.startswith('{"play"'):
            return self.demo.run(message, **context)
        kwargs = json.loads(message)
        return import_string(kwargs.pop("play"))(**kwargs)

"""A snapshot at any moment, plus the frames after it, equals a fresh read of history."""

import asyncio
import json
from uuid import uuid4

from hypothesis import given, settings
from hypothesis import strategies as st

from django_aiui.chat.live.subscription import Subscription
from django_aiui.chat.messages.protocol import message_json
from django_aiui.chat.owners import Owner
from django_aiui.chat.requests import Abort, Answer, Chat
from django_aiui.chat.runs.engine import engine
from django_aiui.chat.store.history import read_page
from django_aiui.chat.store.sessions import find_session
from django_aiui.chat.store.starts import RunRequest
from django_aiui.providers import BaseProvider, RunEvent
from django_aiui.providers import RunEventType as Type
from tests.chat.test_host_parts import Forecast
from tests.harness.client import FRAME
from tests.harness.mirror import Mirror

TEXT = st.sampled_from(["a", " ", "**b", "\n\n", "None", "\0", "\ud83d", "\ude00", "é"])
MEMBER = st.sampled_from(["Writer", "Critic"])
ELEMENT = st.fixed_dictionaries(
    {"type": st.just("file"), "url": st.sampled_from(["/a", "/b", "/c"])},
    optional={"id": st.sampled_from(["x", "y"]), "name": TEXT},
)
CALL = {
    "name": st.sampled_from(["stock", "price"]),
    "args": st.sampled_from([None, {}, {"item": "pen"}, {"item": "ink"}]),
    "tool_call_id": st.sampled_from([None, "a", "b"]),
}


def event(*types, **fields):
    return st.builds(RunEvent, st.sampled_from(types), agent_name=MEMBER, **fields)


STEPS = st.one_of(
    event(Type.RUN_CONTENT, Type.TEAM_RUN_CONTENT, Type.REASONING_STEP, token=TEXT),
    event(Type.RUN_CONTENT, token=TEXT),
    event(*(type for type in Type if "reasoning" in type), step=TEXT),
    event(*(type for type in Type if "memory" in type), extra_data=st.just({"k": 1})),
    event(Type.LLM_CONTENT, Type.REFERENCES, content=TEXT, references=st.just([{"name": "n"}])),
    event(
        Type.TOOL_CALL_STARTED,
        Type.TEAM_TOOL_CALL_STARTED,
        **CALL,
        extra_data=st.fixed_dictionaries({"has_complete_args": st.booleans()}),
    ),
    event(
        Type.TOOL_CALL_COMPLETED,
        Type.TEAM_TOOL_CALL_COMPLETED,
        **CALL,
        result=st.none() | TEXT | ELEMENT,
        error=st.sampled_from([None, None, "Failed"]),
    ),
    ELEMENT.map(RunEvent.element),
    st.builds(RunEvent.part, st.builds(Forecast, city=TEXT), st.sampled_from(["", "a"])),
    event(
        *(t for t in Type if t.startswith("team_run") and "content" not in t),
        content=st.none() | TEXT,
    ),
    st.sampled_from(["join", "join", "joining", "tick", "ask"]),
)
ENDS = st.sampled_from([None, "stop", "raise"]) | event(
    Type.RUN_COMPLETED, Type.RUN_ERROR, content=st.none() | TEXT
)


class Audience(BaseProvider):
    """Plays the steps, among which subscribers join."""

    def __init__(self, owner, key):
        self.owner, self.key = owner, key
        self.steps, self.views, self.syncs = [], [], []

    def join(self):
        frames, html = [], len(self.views) % 2 == 1
        self.views.append(frames)
        subscription = Subscription(
            engine().broker, self.owner, self.key, lambda f: frames.append(f.text(html)), html=html
        )
        self.syncs.append(subscription.refresh())

    async def answer(self, run_id):
        await engine().reply(self.owner, run_id, or_question=0)
        await engine().answer(
            self.owner, Answer(session_id=self.key, run_id=run_id, response="Yes")
        )

    async def run(self, message, *, run, **context):
        for step in self.steps:
            if step in ("join", "joining"):
                self.join()
                await (self.syncs[-1] if step == "join" else asyncio.sleep(0))
            elif step == "tick":
                await asyncio.sleep(0.06)
            elif step == "ask":
                await asyncio.gather(run.channel.ask("Sure?"), self.answer(run.run_id))
            elif step == "stop":
                await engine().stop(self.owner, Abort(session_id=self.key))
            elif step == "raise":
                raise KeyError
            elif step:
                yield step


async def converse(owner, key, turns):
    audience = Audience(owner, key)
    audience.join()
    for steps, end in turns:
        audience.steps = [*steps, end]
        started = await engine().start(
            RunRequest(owner, Chat(content="Go", session_id=key), provider=audience)
        )
        await engine().reply(owner, started.run_id)
    await asyncio.wait(audience.syncs)
    return audience.views


def without_html(messages):
    return [{key: value for key, value in each.items() if key != "html"} for each in messages]


def test_a_snapshot_and_the_frames_after_it_equal_history(user, settings_without_limits):
    owner = Owner.of_user(user)

    @settings(max_examples=150)
    @given(st.lists(st.tuples(st.lists(STEPS, max_size=20), ENDS), min_size=1, max_size=2))
    def holds(turns):
        key = uuid4().hex
        views = asyncio.run(converse(owner, key, turns))
        history = [message_json(each) for each in read_page(find_session(owner, key)).messages]
        for texts in views:
            frames = [json.loads(text) for text in texts]
            for frame in frames:
                FRAME.validate_python(frame)
            assert [frame["type"] for frame in frames].count("snapshot") == 1
            assert without_html(Mirror(frames).messages) == history

    holds()

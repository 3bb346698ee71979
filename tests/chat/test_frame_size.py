"""The test's socket refuses a frame over 1 MiB, and checks each one's shape."""

import pytest

from django_aiui.providers import RunEvent, RunEventType
from tests.harness.plays import play

LONG = '"🙂<' * 200_000
WIDE = {f"key {number}": number for number in range(80_000)}
HUGE = {
    "names": lambda: [
        RunEvent.tool_started(LONG, {LONG: 1}, LONG, icon=LONG, label=LONG),
        RunEvent.tool_completed(LONG, {LONG: 1}, LONG, error=LONG),
    ],
    "tool": lambda: [RunEvent.tool_started("t", WIDE), RunEvent.tool_completed("t", WIDE)],
    "link": lambda: [
        RunEvent.element({"type": "file", "url": f"/{'a' * 2**20}", "id": LONG, "name": LONG})
    ],
    "code": lambda: [
        RunEvent.element({"type": "code", "content": LONG, "language": LONG, "more": WIDE})
    ],
    "references": lambda: [RunEvent.sources(LONG, [{"name": LONG}])],
    "memory": lambda: [RunEvent(RunEventType.UPDATING_MEMORY, extra_data=WIDE)],
    "member": lambda: [RunEvent(RunEventType.TEAM_RUN_ERROR, agent_name=LONG, error=LONG)],
    "question": lambda: [
        RunEvent(RunEventType.RUN_PAUSED, extra_data={"question": LONG, "options": [LONG]})
    ],
    "error": lambda: [RunEvent.failed(LONG)],
    "final": lambda: [RunEvent.completed("🙂" * 300_000)],
}


async def huge(kind):
    for event in HUGE[kind]():
        yield event


@pytest.mark.parametrize("kind", HUGE)
def test_a_huge_value_fits_its_frame_and_the_snapshot(alice, kind):
    socket = alice.socket(html=True)
    socket.send("chat", content=play(huge, kind=kind), session_id="s")
    last = socket.until("run_completed", "run_error", "run_paused")[-1]
    if kind == "question":
        socket.send("chat_abort", session_id="s")
        last = socket.until_end()[-1]
    ends = {"question": "run_cancelled", "error": "run_error"}
    assert last["type"] == ends.get(kind, "run_completed")
    assert alice.socket(html=True).subscribe()["messages"][-1]["run_id"] == last["run_id"]

"""What version 1 stored must open whole. To change the format, add a file beside formats/v1.jsonl; never edit it."""

import json
import re
from pathlib import Path

import pytest
from msgspec.json import Decoder

from unseat.protocol import messages, status
from unseat_evictor.state import records, savings

STORED = (
    messages.LogMessage
    | messages.Decision
    | messages.SnapshotPointer
    | messages.SnapshotPart
    | messages.Move
    | records.Eviction
    | records.Backoff
    | records.ReadyDeficit
    | records.Timeouts
    | records.MoveGroup
    | records.Delay
    | savings.EmptiedNode
    | savings.PoolRecord
    | status.EvictorStatus
)
HERE = Path(__file__).parent
SAMPLES = [line for file in sorted(HERE.glob("formats/*.jsonl")) for line in file.read_text().splitlines()]
DOCUMENTED = re.findall(r"```json\n(.*?)```", (HERE.parents[1] / "docs/messages.md").read_text(), re.DOTALL)


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("text", SAMPLES + DOCUMENTED, ids=lambda text: json.loads(text)["type"])
def test_nothing_is_lost_in_reading(text):
    message = messages.decode(text.encode(), Decoder(STORED))
    assert holds(json.loads(messages.encode(message)), json.loads(text))


def test_there_is_a_sample_of_every_type():
    assert {json.loads(text)["type"] for text in SAMPLES} == {each.__struct_config__.tag for each in STORED.__args__}


def test_subjects_stay_as_they_were_released():
    published = (messages.decode(text.encode(), Decoder(STORED)) for text in SAMPLES + DOCUMENTED)
    subjects = {
        messages.subject(each) for each in published if isinstance(each, messages.LogMessage | messages.Decision)
    }
    assert subjects >= {
        "event.node.cordoned",
        "plan.RemovePodsViolatingNodeTaints",
        "decision.moved.shop",
        "control.WatcherHeartbeat",
        "control.PlannerHeartbeat",
        "control.PlansReset",
        "control.PlansWanted",
        "control.MovesChanged",
    }

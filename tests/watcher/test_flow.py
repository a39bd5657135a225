"""From the API server's bytes to the bus, without either server."""

import json

import anyio
import pytest
from msgspec.structs import replace

from unseat.bus.memory import MemoryBus
from unseat.model import Node, Pod, Sample
from unseat_watcher.batching import BATCH_SECONDS, BURST, Pace
from unseat_watcher.changes import Mirror
from unseat_watcher.earlier import published
from unseat_watcher.listing import Splitter
from unseat_watcher.publisher import BACKLOG, Publisher


def item(number):
    """With look-alikes of the seam between two items, in a list and in a string."""
    claims = [{"metadata": {"name": name}} for name in "abc"]
    return {"metadata": {"name": f"db-{number}", "note": '},{"metadata":' * (number % 50)}, "claims": claims}


@pytest.mark.parametrize(("indent", "chunk", "in_parts"), [(None, 999, True), (None, 70_001, True), (1, 999, False)])
def test_a_list_is_cut_only_between_items(indent, chunk, in_parts):
    items = [item(number) for number in range(3000)]
    whole = {"metadata": {"resourceVersion": "7"}, "items": items}
    body, splitter = json.dumps(whole, indent=indent, separators=(",", ":")).encode(), Splitter()

    parts = [splitter.feed(body[start : start + chunk]) for start in range(0, len(body), chunk)]
    parts = [*filter(None, parts), splitter.finish()]

    assert [json.loads(bytes(raw)) for part in parts for raw in part.items] == items
    assert parts[0].metadata.resource_version == "7"
    assert (max(len(part.items) for part in parts) < 1000) == in_parts


def test_a_list_that_is_cut_short_is_an_error():
    splitter = Splitter()
    assert splitter.feed(json.dumps({"items": [item(49)] * 500}, separators=(",", ":")).encode()[:-2])
    with pytest.raises(ValueError, match="truncated"):
        splitter.finish()


def test_a_burst_is_read_at_once_and_a_steady_stream_in_batches():
    pace = Pace()

    def pauses(now, reads):
        found = []
        for _ in range(reads):
            found.append(pace.pause_after_read(now))
            now += max(found[-1], 0.02)
        return found

    assert pauses(0, 20) == [0] * 20
    steady = pauses(10, 100)
    assert max(steady) <= BATCH_SECONDS + 1e-9
    assert steady[2 * BURST :] == pytest.approx([BATCH_SECONDS] * (100 - 2 * BURST))
    assert pauses(40, 20) == [0] * 20


def test_samples_go_with_their_node():
    mirror = Mirror(kind(name, name) for kind in (Node, Sample) for name in ("a1", "a2", "a3"))
    mirror.remove("Node", "a1")
    mirror.replace("Node", [Node("a3", "a3")])
    assert mirror.objects() == [Node("a3", "a3"), Sample("a3", "a3")]


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_flood_is_published_whole_and_a_successor_finds_it_without_a_second_copy(anyio_backend):
    bus, started = MemoryBus(), anyio.Event()
    mirror = Mirror([Node("a1", "a1"), Pod("gone", "gone")])
    publisher = Publisher(bus, mirror, lambda: True, lambda: True)
    pods = [Pod(str(number), "web") for number in range(BACKLOG + 1000)]

    async with anyio.create_task_group() as tasks, bus.read(0) as reader:
        tasks.start_soon(publisher.run, started.set)
        mirror.put("Node", Node("a2", "a2"))
        await started.wait()
        mirror.replace("Pod", pods)
        assert publisher.backed_up
        events = 0
        while events < len(pods) + 1:
            events += sum(entry.subject.startswith("event.") for entry in await reader.receive())
        assert not publisher.backed_up
        tasks.cancel_scope.cancel()

    current = Mirror([Node("a1", "a1", cordoned=True), Node("a2", "a2"), *map(replace, pods)])
    earlier = await published(bus, current)
    assert current.since(earlier) == [("cordoned", Node("a1", "a1", cordoned=True))]
    assert all(pod is current.tables["Pod"][uid] for uid, pod in earlier.tables["Pod"].items())

"""The stream of decisions at the end of a story, checked with none of the evictor's own reasoning."""

import json
from collections import Counter, defaultdict
from itertools import pairwise


def check(story):
    """No decision is on record twice, whichever evictor made it, and no eviction is missing."""
    expect, by_pod = story.oracle.expect, defaultdict(list)
    for data, copies in Counter(entry.data for entry in story.nats.decisions).items():
        expect(copies == 1, "audit", f"{copies} copies of {data}")
    for entry in story.nats.decisions:
        decision = json.loads(entry.data)
        by_pod[decision["pod"], decision["uid"]].append(decision)
    for (pod, _), decisions in by_pod.items():
        verdicts = [each["verdict"] for each in decisions]
        expect(verdicts.count("evict") <= 1, "audit", f"{pod} is evicted more than once: {verdicts}")
        afterwards = verdicts[verdicts.index("evict") :] if "evict" in verdicts else []
        outcomes = [each for each in afterwards if each in ("moved", "futile")]
        expect(len(outcomes) <= 1, "audit", f"the eviction of {pod} has the outcomes {outcomes}")
        said = ((each["strategy"], each["verdict"], each["reason"], each.get("policy")) for each in decisions)
        for one, other in pairwise(said):
            expect(one != other, "audit", f"{pod} has {one} twice in a row")
    if not story.faults["lose_storage"]:
        moves = [json.loads(data) for key, data in story.nats.records.items() if key.startswith("move.")]
        unanswered = {each["pod"]["uid"] for each in moves if each["state"] != "evicted"}
        for pod in (each.pod for each in story.oracle.evictions if each.pod.uid not in unanswered):
            verdicts = {each["verdict"] for each in by_pod[pod.path, pod.uid]}
            expect("evict" in verdicts, "audit", f"the eviction of {pod.name} is not on record")

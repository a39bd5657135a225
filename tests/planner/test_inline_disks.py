"""A pod surges only if a second one could mount the disks that its spec names."""

import pytest

from tests.support.build import DEFAULTS, TAINTS, policy
from tests.support.world import World


@pytest.mark.parametrize(
    ("volume", "surges"),
    [
        ({"nfs": {"server": "files", "path": "/"}}, True),
        ({"iscsi": {"lun": 0}}, False),
        ({"iscsi": {"lun": 0, "readOnly": True}}, True),
        ({"rbd": {"image": "data"}}, False),
        ({"gcePersistentDisk": {"pdName": "data"}}, False),
        ({"awsElasticBlockStore": {"volumeID": "data", "readOnly": True}}, False),
    ],
)
def test_an_only_pod_with_an_inline_volume(volume, surges):
    world = World("a1", "a2")
    world.deployment("db", "a1", volumes=[{"name": "data"} | volume])
    world.taint("a1")
    decision = world.plan(policy({TAINTS: {}}, DEFAULTS | {"surge": True}))["db-0"]
    assert decision.verdict == ("evict" if surges else "spare")
    assert (f"its {min(volume)} volume cannot be mounted" in decision.detail) != surges

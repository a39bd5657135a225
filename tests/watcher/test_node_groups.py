"""Cluster Autoscaler's status, and when its groups are published."""

import json
import logging
import time

import pytest

from tests.support import build
from tests.support.autoscaler import status_config_map
from unseat.decode import Malformed, autoscaler
from unseat.kube.api import Api, Reply
from unseat_watcher.changes import Mirror
from unseat_watcher.node_groups import NodeGroupPoller

NOON = 1767268800
SIZES = {"https://www.googleapis.com/compute/v1/projects/p/zones/a/instanceGroups/gke-c-web-0a1b2c3d-grp": 3, "007": 0}


@pytest.fixture
def anyio_backend():
    return "asyncio"


def decoded(config_map):
    return autoscaler.status(json.dumps(config_map).encode())


@pytest.mark.parametrize("prose", [False, True])
@pytest.mark.parametrize("annotated", [False, True])
def test_both_forms_give_the_sizes_and_the_time(prose, annotated):
    config_map = status_config_map(SIZES, NOON, prose)
    if not annotated:
        del config_map["metadata"]["annotations"]
    status = decoded(config_map)
    assert (status.time, {each.name: each.min_nodes for each in status.groups}) == (NOON, SIZES)


def test_the_autoscalers_time_zone_counts():
    config_map = status_config_map(SIZES, 0)
    annotations = config_map["metadata"]["annotations"]
    annotations |= dict.fromkeys(annotations, "2026-01-01 13:00:00 +0100 CET")
    assert decoded(config_map).time == NOON


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "neither the autoscaler's YAML nor") for text in ("", "all is well", "a: [", "[" * 200)),
        ("autoscalerStatus: Initializing", "lists no node groups"),
        ("Cluster-autoscaler status at 2026-01-01 12:00:00 +0000 UTC:\nInitializing", "lists no node groups"),
        ("nodeGroups: [{name: a, health: {}}]", "minSize"),
        ("nodeGroups: [{name: a, health: {minSize: -1}}]", "minSize"),
        ("nodeGroups: [{name: a, health: {minSize: few}}]", "minSize"),
        ("nodeGroups: [{name: a, health: {minSize: 1}}]", "no readable time"),
    ],
)
def test_an_unreadable_status_names_the_cause(text, cause):
    with pytest.raises(Malformed, match=f"cluster-autoscaler-status: .*{cause}"):
        decoded({"metadata": {"name": "cluster-autoscaler-status"}, "data": {"status": text}})


class Answering(Api):
    reply = None

    async def call(self, method, path):
        assert (method, path) == ("GET", "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status")
        return self.reply


@pytest.mark.anyio
async def test_groups_exist_only_while_the_status_counts(caplog, monkeypatch):
    api, mirror, policy = Answering(None), Mirror(), build.policy({build.HIGH: build.HIGH_CPU})
    poller = NodeGroupPoller(api, mirror, lambda: policy, None)
    caplog.set_level(logging.INFO)

    async def twice(now, code=200, sizes=None, written=None):
        """The changes and the log of two polls."""
        config_map = status_config_map({"web": 2} if sizes is None else sizes, NOON + (written or now))
        api.reply, told = Reply(code, json.dumps(config_map if code == 200 else {}).encode()), []
        mirror.listener = told.append
        caplog.clear()
        for later in (0, 1):
            monkeypatch.setattr(time, "time", lambda later=later: NOON + now + later)
            await poller.poll()
        return [(what, group.min_nodes) for what, group in told], [(e.levelname, e.message) for e in caplog.records]

    assert await twice(0) == ([("added", 2)], [])
    assert await twice(10) == ([], [])
    assert await twice(20, sizes={"web": 3}) == ([("changed", 3)], [])
    assert await twice(30, sizes={"web": 2}) == ([("changed", 2)], [])
    assert await twice(600, code=503) == ([], [])
    for answer, level, cause in [
        ({"code": 503}, "WARNING", "refused to get the ConfigMap"),
        ({"written": 1}, "WARNING", "is dated 2026-01-01T12:00:01Z, over 10m ago"),
        ({"written": 9000}, "WARNING", "over 10m in the future"),
        ({"sizes": {}}, "WARNING", "lists no node groups"),
        ({"code": 403}, "WARNING", "grant get on the ConfigMap kube-system/cluster-autoscaler-status"),
        ({"code": 404}, "INFO", "set --cluster-autoscaler-namespace"),
    ]:
        changes, [(logged_at, line)] = await twice(700, **answer)
        assert (changes, logged_at) == ([("removed", 2)], level) and cause in line
        assert await twice(700) == ([("added", 2)], [])
    policy = build.policy({build.TAINTS: {}})
    assert await twice(700) == ([("removed", 2)], [])

"""Local storage under ConsolidateNodes, which follows Cluster Autoscaler, and under other strategies."""

import pytest
from msgspec.structs import replace

from tests.support.build import HIGH, HIGH_CPU, HOLDS, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import SAFE_LOCAL_VOLUMES, SAFE_TO_EVICT
from unseat_lab.manifests import pod_spec

CONSOLIDATE = {"ConsolidateNodes": {}}
UNPROTECTED = {"DefaultEvictor": {"evictLocalStoragePods": True}}


def disk(*names):
    return [{"name": name, "emptyDir": {}} for name in names]


def memory(name):
    return [{"name": name, "emptyDir": {"medium": "Memory"}}]


def host(name):
    return [{"name": name, "hostPath": {"path": "/srv/data"}}]


ISTIO = memory("istio-envoy") + disk("workload-socket", "credential-socket", "workload-certs", "istio-data")
LINKERD = memory("linkerd-identity-end-entity") + disk("linkerd-proxy-init-xtables-lock")


def world_with(volumes, notes=None, sidecar=None):
    """Only a1 can be emptied, and only if its pod, which has the volumes, may go."""
    world = World("a1", "a2")
    world.deploy("bare", "a2", kind=None, cpu="2")
    (container,) = pod_spec()["containers"]
    container["volumeMounts"] = [{"name": each["name"]} for each in volumes]
    sidecars = [{"name": sidecar, "image": "proxy", "restartPolicy": "Always"}] if sidecar else []
    (pod,) = world.deploy("web", "a1", volumes=volumes, containers=[container], initContainers=sidecars)
    world.change(pod, annotations=notes or {})
    return world


def fate(world, plugins):
    simulation = Simulation(world, policy(plugins, HOLDS))
    return "moved" if simulation.run(10) else simulation.last_word("web-0").reason


@pytest.mark.parametrize(
    ("volumes", "notes", "sidecar", "expected"),
    [
        (disk("cache"), {}, None, "local-storage"),
        (memory("cache"), {}, None, "moved"),
        (memory("cache") + disk("tmp"), {}, None, "local-storage"),
        (disk("cache") + host("data"), {SAFE_TO_EVICT: "true"}, None, "moved"),
        (disk("cache", "tmp") + memory("shm"), {SAFE_LOCAL_VOLUMES: "tmp, cache"}, None, "moved"),
        (disk("cache", "tmp"), {SAFE_LOCAL_VOLUMES: "cache"}, None, "local-storage"),
        (host("data"), {SAFE_LOCAL_VOLUMES: "data"}, None, "moved"),
        (ISTIO, {}, "istio-proxy", "moved"),
        (LINKERD, {}, "linkerd-proxy", "moved"),
        (ISTIO + disk("cache"), {}, "istio-proxy", "local-storage"),
        (ISTIO, {}, None, "local-storage"),
        (host("istio-data"), {}, "istio-proxy", "local-storage"),
    ],
)
def test_which_volumes_keep_a_pod(volumes, notes, sidecar, expected):
    assert fate(world_with(volumes, notes, sidecar), CONSOLIDATE) == expected
    assert fate(world_with(volumes, notes, sidecar), {HIGH: HIGH_CPU}) == "local-storage"


def test_only_consolidation_takes_the_annotation_for_data_in_a_host_path():
    notes = {SAFE_LOCAL_VOLUMES: "data"}
    assert fate(world_with(host("data")), CONSOLIDATE | UNPROTECTED) == "host-data"
    assert fate(world_with(host("data"), notes), CONSOLIDATE | UNPROTECTED) == "moved"
    assert fate(world_with(host("data"), notes), {HIGH: HIGH_CPU} | UNPROTECTED) == "host-data"


def test_a_pod_from_an_older_watcher_stays_since_its_volumes_are_unknown():
    world = world_with(memory("cache"), {SAFE_LOCAL_VOLUMES: "cache"})
    pod = world.pod("web-0")
    world.change(pod, template=replace(pod.template, local_volumes=None))
    assert fate(world, CONSOLIDATE) == "local-storage"


def test_the_refusal_names_what_is_missing_and_annotating_the_running_pod_lifts_it():
    world = world_with(disk("cache", "logs", "tmp"), {SAFE_LOCAL_VOLUMES: "logs"})
    simulation = Simulation(world, policy(CONSOLIDATE, HOLDS))
    assert simulation.run(10) == []
    assert simulation.last_word("web-0").obstacle == f"{SAFE_LOCAL_VOLUMES} does not name its local volumes cache, tmp"
    world.change(world.pod("web-0"), annotations={SAFE_LOCAL_VOLUMES: "cache,logs,tmp"})
    assert simulation.run(10) == ["web-0"]

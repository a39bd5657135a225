"""Where a replacement lands, given images, volumes, resizes, placeholders and the scheduler's name and version."""

import pytest

from tests.shared.objects import DRIVER, attach_limit, disk, forecast_of, landings, owner, pod
from tests.support import build
from tests.support.world import World
from unseat.base.errors import InputError
from unseat.cluster.workloads import successor
from unseat.scheduling.filters import can_book
from unseat.scheduling.layout import Layout
from unseat_lab import manifests


def with_status(name, **status):
    node = manifests.node(name)
    node["status"] |= status
    return node


def leaving_a1():
    world = World("a1", "a2")
    world.taint("a1")
    return world


def fits_a2(world, pod):
    """The planner's forecast and the evictor's booking must agree."""
    forecast = "a2" in landings(world, pod)
    assert can_book(Layout(world.cluster), pod, "a2") is forecast
    return forecast


@pytest.mark.parametrize(
    ("name", "mebibytes", "expected"), [("app:latest", 2500, "a1"), ("app:latest", 100, "a2"), ("app:1", 2500, "a2")]
)
def test_a_large_image_draws_the_replacement_home(name, mebibytes, expected):
    world = World("a2")
    world.add(with_status("a1", images=[{"names": [name], "sizeBytes": mebibytes << 20}]))
    (web,) = world.deploy("web", "a1", cpu="1")
    assert landings(world, web) == [expected]

    world.node("a1")
    assert landings(world, web) == ["a2"]


def test_small_images_and_the_order_of_images_do_not_change_a_node():
    one, two, small = ({"names": [name], "sizeBytes": size << 20} for name, size in (("a", 99), ("b", 99), ("c", 9)))
    assert build.decoded(with_status("a1", images=[one, two])) == build.decoded(
        with_status("a1", images=[two, one, small])
    )


@pytest.mark.parametrize(
    ("volume", "fits"),
    [
        ({}, False),
        ({"awsElasticBlockStore": {"volumeID": "v"}}, False),
        ({"mode": "ReadWriteMany"}, True),
        ({"mode": "ReadOnlyMany"}, True),
        ({"nfs": {"server": "files"}}, True),
        ({"csi": {"driver": "efs.csi.aws.com"}}, True),
    ],
)
def test_a_volume_that_a_neighbour_keeps_attached(volume, fits):
    world = leaving_a1()
    world.add(*disk("data", **volume))
    (web,), (backup,) = (world.deploy(app, "a1", volumes=build.mounts("data")) for app in ("web", "backup"))
    assert fits_a2(world, web) is fits

    world.change(backup, phase="Succeeded")
    assert fits_a2(world, web)


@pytest.mark.parametrize(
    ("count", "driver", "claim", "fits"),
    [
        (1, DRIVER, "own", False),
        (2, DRIVER, "own", True),
        (None, DRIVER, "own", True),
        (1, DRIVER, "mail", True),
    ],
)
def test_a_node_attaches_only_so_many_distinct_volumes(count, driver, claim, fits):
    world = leaving_a1()
    world.add(*disk("own"), *disk("mail", "ReadWriteMany"), attach_limit("a2", count, driver))
    world.deploy("mail", "a2", volumes=build.mounts("mail"))
    (db,) = world.deploy("db", "a1", volumes=build.mounts(claim))

    assert fits_a2(world, db) is fits


def test_the_limit_of_another_driver_does_not_count():
    world = leaving_a1()
    limits = attach_limit("a2", 0, "other")
    limits["spec"]["drivers"].append({"name": DRIVER})
    world.add(*disk("own"), limits)

    assert fits_a2(world, *world.deploy("db", "a1", volumes=build.mounts("own")))


def test_booked_and_ephemeral_volumes_take_attachments():
    world = leaving_a1()
    world.add(*disk("one"), *disk("two"), attach_limit("a2", 1))
    (one,), (two,) = (world.deploy(app, "a1", volumes=build.mounts(app)) for app in ("one", "two"))
    (cache,) = world.deploy("cache", "a2")
    assert fits_a2(world, two)
    assert not can_book(Layout(world.cluster).book(successor(world.cluster, one, "a2")), two, "a2")

    world.add(
        *disk("scratch", claim_metadata={"ownerReferences": [{"kind": "Pod", "name": "cache", "uid": cache.uid}]})
    )
    assert not fits_a2(world, two)


@pytest.mark.parametrize(
    ("running", "template", "resized_by", "expected"),
    [
        ("500m", "3", None, 3000),
        ("500m", "3", "kubectl-patch", 3000),
        ("3", "500m", None, 3000),
        ("3", "500m", "vpa-updater", 3000),
        ("3", "500m", "kubectl-patch", 500),
    ],
)
def test_what_the_replacement_of_a_resized_pod_requests(running, template, resized_by, expected):
    world = World("a1")
    item = owner("ReplicaSet", "web", 1, {"cpu": template})
    item["metadata"]["uid"] = "owner"
    world.add(item)
    web = world.put(
        pod("ReplicaSet", managed=resized_by and [{"manager": resized_by, "subresource": "resize"}], cpu=running)
    )

    assert dict(successor(world.cluster, web).template.demand.requests)["cpu"] == expected


def test_a_shrunk_pod_needs_room_for_its_template():
    world = leaving_a1()
    world.deploy("other", "a2", cpu="2")
    (web,) = world.deploy("web", "a1", cpu="500m")
    assert fits_a2(world, web)

    world.add(owner("ReplicaSet", "web", 1, {"cpu": "3"}))
    assert not fits_a2(world, web)


@pytest.mark.parametrize(
    ("placeholder", "spec", "fits"),
    [
        (-10, {}, True),
        (-10, {"preemptionPolicy": "Never"}, False),
        (-10, {"priority": -10}, False),
        (0, {"priority": 9}, False),
    ],
)
def test_placeholders_are_room_for_a_pod_that_may_preempt_them(placeholder, spec, fits):
    world = leaving_a1()
    world.deploy("pause", "a2", cpu="4", priority=placeholder)
    (web,) = world.deploy("web", "a1", **spec)

    assert fits_a2(world, web) is fits


def test_no_placeholder_is_preempted_while_a_node_has_room():
    world = World("a1", "a2")
    world.deploy("pause", "a2", cpu="4", priority=-10)
    (web,) = world.deploy("web", "a1")

    assert landings(world, web) == ["a1"]


@pytest.mark.parametrize(
    ("scoring", "scheduler", "expected"),
    [
        (None, "second", ["a2", "a3"]),
        ("MostAllocated", "second", ["a2"]),
        ("LeastAllocated", "second", ["a3"]),
        ({"second": "MostAllocated"}, "second", ["a2"]),
        ({"second": "LeastAllocated"}, "second", ["a3"]),
        ({"second": "MostAllocated"}, "default-scheduler", ["a3"]),
        ({"second": "MostAllocated"}, "third", ["a2", "a3"]),
    ],
)
def test_scoring_by_the_schedulers_name(scoring, scheduler, expected):
    world = leaving_a1()
    world.node("a3")
    world.deploy("other", "a2", **build.sized(2000))
    (web,) = world.deploy("web", "a1", schedulerName=scheduler)

    assert landings(world, web, build.policy({}, {"schedulerScoring": scoring}).settings.scheduler_scoring) == expected


def test_a_mistyped_scoring_is_named():
    with pytest.raises(InputError, match=r"schedulerScoring\.second.*did you mean MostAllocated"):
        build.policy({}, {"schedulerScoring": {"second": "MostAlocated"}})


@pytest.mark.parametrize(("version", "expected"), [("v1.35.2", "a3"), ("v1.36.0-eks-1", "a2")])
def test_later_schedulers_score_the_change_in_balance(version, expected):
    """The pod evens out a2, which remains less even than a3."""
    world = leaving_a1()
    world.add(with_status("a3", nodeInfo={"kubeletVersion": version}))
    world.deploy("lopsided", "a2", **build.requesting(cpu=0, memory="12Gi"))
    world.deploy("even", "a3", **build.sized(1500))
    (web,) = world.deploy("web", "a1", **build.requesting(cpu=1, memory=0))

    assert landings(world, web) == [expected]


def test_a_resource_that_a_device_class_supplies_cannot_be_judged():
    world = leaving_a1()
    spec = build.requesting(gpu=1) | {"nodeName": "a1"}
    status = {"phase": "Running", "extendedResourceClaimStatus": {"resourceClaimName": "model-gpu"}}
    model = world.put(build.decoded(manifests.manifest("v1", "Pod", "model", spec=spec, status=status)))

    assert forecast_of(world, model).refusals[f"cannot be judged for {build.GPU}, which a DeviceClass may supply"] == 1

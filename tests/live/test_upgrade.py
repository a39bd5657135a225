"""Changes to an installed chart: from the last release, back to a dry run, and to NATS's volume."""

import compileall
import json
import re
import subprocess

import pytest

from tests.deploy.chart import ROOT, Refused
from tests.live.release import SERVICES, Release, values
from unseat_lab import manifests
from unseat_lab.processes import wait_for

RELEASED = "92ac45b"
CLASSES = "/apis/storage.k8s.io/v1/storageclasses"


@pytest.fixture
def released(tmp_path):
    """A folder with the last release's chart and code."""
    archive = subprocess.run(
        ["git", "archive", RELEASED, "deploy", "shared", "services", "cli"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASED}")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    compileall.compile_dir(tmp_path, quiet=1)
    return tmp_path


def test_an_upgrade_from_the_last_release_keeps_its_history_and_can_go_back_to_a_dry_run(site, released):
    def drain(old, new):
        """Returns the name of the pod that has to move."""
        [name] = [pod["metadata"]["name"] for pod in site.kubelet.ready("web")]
        site.nodes(new)
        site.client.change_node(old, unschedulable=True)
        return name

    site.nodes("a1")
    site.deploy("web", 1)
    release = Release(site)
    release.add_volume()
    release.source = released
    release.apply(values(dry_run=False, image={"tag": "released"}))
    release.run("nats", *SERVICES)
    first = drain("a1", "a2")
    wait_for("the first outcome", lambda: release.audit("moved") == [first])

    release.source = ROOT
    assert "unseat is live" in release.apply({}, "--reuse-values", "--dry-run=server")
    release.apply({"image": {"tag": "new"}}, "--reset-then-reuse-values")
    release.run("nats", *SERVICES)
    assert re.findall(r"Version: +(\d+\.\d+)", site.processes.log("nats")) == ["2.10", "2.15"]
    second = drain("a2", "a3")
    wait_for("both outcomes", lambda: release.audit("moved") == [first, second])

    release.apply({"dryRun": True}, "--reuse-values")
    release.run("nats", *SERVICES)
    drain("a3", "a4")
    wait_for("the dry run's verdict", lambda: "dry run: evict" in site.processes.log("evictor"))
    assert site.evicted() == [first, second]

    release.kill("watcher")
    wait_for("its silence to show", lambda: release.metric("evictor", "unseat_watcher_heartbeat_age_seconds") > 5)


@pytest.fixture
def expandable(site):
    fields = {"provisioner": "kubernetes.io/no-provisioner", "allowVolumeExpansion": True}
    site.client.call("POST", CLASSES, manifests.manifest("storage.k8s.io/v1", "StorageClass", "expandable", **fields))
    yield "expandable"
    site.client.call("DELETE", f"{CLASSES}/expandable")


def test_a_change_to_the_volume_is_refused_before_anything_is_applied_and_says_what_to_do(site, expandable):
    release, client = Release(site), site.client
    release.add_volume(storageClassName=expandable)
    claims = f"/api/v1/namespaces/{release.namespace}/persistentvolumeclaims"

    def apply(**changes):
        release.apply(values(dry_run=True, nats={"persistence": {"storageClassName": expandable} | changes}))

    def refusal(**changes):
        with pytest.raises(Refused) as refused:
            apply(**changes)
        assert release.data("configmaps", "unseat-nats") == config
        return str(refused.value)

    apply()
    wait_for("the claim", lambda: [each["status"].get("phase") for each in client.items(claims)] == ["Bound"])
    config = release.data("configmaps", "unseat-nats")
    assert "size cannot shrink from 8Gi" in refusal(size="7Gi")
    assert "enabled cannot change" in refusal(enabled=False)
    assert "storageClassName cannot change" in refusal(storageClassName="")
    [(claim, patch)] = re.findall(
        r"patch pvc (\S+) -p '(.*?)' && .* delete statefulset unseat-nats", refusal(size="16Gi")
    )

    client.call("DELETE", f"/apis/apps/v1/namespaces/{release.namespace}/statefulsets/unseat-nats")
    assert "more than the 8Gi of the existing claim" in refusal(size="16Gi")
    client.call("PATCH", f"{claims}/{claim}", json.loads(patch))
    apply(size="16Gi")
    apply(size="16384Mi")
    assert "max_file_store: 16384Mi" in release.data("configmaps", "unseat-nats")["nats.conf"]

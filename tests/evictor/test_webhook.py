"""The steering webhook on loopback: what it gates, and what it does with bad requests and bad flags."""

import json
import socket
import ssl
import subprocess
import sys
from base64 import b64decode
from types import SimpleNamespace

import pytest
import urllib3
from anyio.from_thread import start_blocking_portal
from msgspec.structs import replace

from tests.support.build import TAINTS, policy_file
from unseat.base.wellknown import STEERING_CHECK
from unseat.bus import send
from unseat.bus.memory import MemoryBus
from unseat.model import OwnerRef, Pod
from unseat.protocol.messages import Cause, Move, MovesChanged, SteeringPhase
from unseat.runtime import edits
from unseat.runtime.certificates import self_signed
from unseat.runtime.endpoints import Https
from unseat_evictor.adapters import webhook as adapter
from unseat_evictor.state.admission import LEADER_SILENCE_SECONDS
from unseat_lab.processes import free_port, wait_for

GATE, OTHER_GATE = {"name": "unseat/steering"}, {"name": "other"}
LEAVING = Pod(uid="old", name="web-1", namespace="shop", owner=OwnerRef(kind="ReplicaSet", name="web", uid="web"))
MOVE = Move(LEAVING, "", Cause("", "", ""), "", "", 0, target="a1", steering=SteeringPhase.EXPECTED)


def write_certificate(folder):
    for name, content in zip(("tls.crt", "tls.key"), self_signed(), strict=True):
        (folder / name).write_bytes(content)
    return str(folder / "tls.crt"), str(folder / "tls.key")


def review(owner="web", labels=None, operation="CREATE", **spec):
    pod = {"metadata": {"generateName": "web-", "ownerReferences": [{"uid": owner}], "labels": labels}, "spec": spec}
    return {"request": {"uid": "asked", "operation": operation, "object": pod}}


def patched(asked, patch):
    """Applies a JSON Patch that only adds."""
    asked = json.loads(json.dumps(asked))
    for step in patch:
        *parents, last = (part.replace("~1", "/") for part in step["path"].split("/")[1:])
        target = asked["request"]["object"]
        for parent in parents:
            target = target[parent]
        if last == "-":
            target.append(step["value"])
        else:
            target[last] = step["value"]
    return asked


class Served:
    def __init__(self, https, certificate, publish):
        self.address, self.publish, self.now = https.address, publish, 0
        self._pool = urllib3.PoolManager(ca_certs=certificate, retries=False, timeout=30)

    def post(self, body):
        body = body if isinstance(body, bytes) else json.dumps(body)
        return self._pool.request("POST", f"https://127.0.0.1:{self.address[1]}/steer", body=body)

    def patch_for(self, asked):
        response = self.post(asked).json()["response"]
        assert (response["uid"], response["allowed"]) == ("asked", True)
        return json.loads(b64decode(response["patch"])) if "patch" in response else []


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A standby replica's webhook, which has heard of one move from the log. Its clock stands at `now`."""
    monkeypatch.setattr(edits, "POLL_SECONDS", 0.01)
    files, bus = write_certificate(tmp_path), MemoryBus()
    https = Https(("127.0.0.1", free_port()), files)
    webhook = adapter.Webhook(https, bus.connect, "lab")
    with start_blocking_portal(backend_options={"use_uvloop": True}) as portal:
        served = Served(https, files[0], lambda message: portal.call(send, bus, [message]))
        clock = SimpleNamespace(monotonic=lambda: served.now, perf_counter=lambda: served.now)
        monkeypatch.setattr(adapter, "time", clock)
        running = portal.start_task_soon(webhook.run)
        try:
            wait_for("the webhook", lambda: not webhook.not_ready())
            served.publish(MovesChanged("leader", (MOVE,)))
            wait_for("the move to be heard", lambda: served.patch_for(review()))
            yield served
        finally:
            running.cancel()


@pytest.mark.parametrize(("labels", "gates"), [(None, None), ({}, []), ({"app": "web"}, [OTHER_GATE])])
def test_it_adds_its_gate_and_label_once_and_keeps_the_others(served, labels, gates):
    asked = review(labels=labels, schedulingGates=gates)
    patch = served.patch_for(asked)

    again = patched(asked, patch)
    assert again["request"]["object"]["spec"]["schedulingGates"] == [*(gates or ()), GATE]
    assert again["request"]["object"]["metadata"]["labels"] == (labels or {}) | {"unseat/gated-by": "lab"}
    assert served.patch_for(asked) == patch
    assert served.patch_for(again) == []


def test_it_leaves_other_pods_alone(served):
    others = [review(owner="db"), review(nodeName="a1"), review(operation="UPDATE")]
    assert [served.patch_for(asked) for asked in others] == [[], [], []]
    served.publish(MovesChanged("leader", closed=(LEAVING.uid,)))
    wait_for("the move's end to be heard", lambda: not served.patch_for(review()))


def test_it_gates_nothing_while_the_leader_is_silent(served):
    served.now = LEADER_SILENCE_SECONDS
    assert served.patch_for(review()) == []
    served.publish(MovesChanged("leader", (replace(MOVE, opened=1),)))
    wait_for("the leader to be heard again", lambda: served.patch_for(review()))


def test_it_gates_only_the_evictors_own_dry_runs(served):
    def dry_run(owner, manager):
        asked = review(owner)
        return {"request": asked["request"] | {"dryRun": True, "options": {"fieldManager": manager}}}

    assert served.patch_for(dry_run("db", STEERING_CHECK))
    assert served.patch_for(dry_run("web", "kubectl")) == []


def test_it_takes_its_gate_off_a_pod_that_a_later_webhook_has_given_a_node(served):
    asked = review(labels={"unseat/gated-by": "lab"}, schedulingGates=[OTHER_GATE, GATE], nodeName="a1")
    paths = ["/spec/schedulingGates/1", "/metadata/labels/unseat~1gated-by"]
    assert served.patch_for(asked) == [{"op": "remove", "path": path} for path in paths]


def test_a_bad_request_is_admitted_or_gets_an_http_error(served, caplog):
    whole = json.dumps(review()).encode()
    bodies = {
        "empty": (b"", 400),
        "cut short": (whole[:-9], 400),
        "not UTF-8": (whole.replace(b"asked", b"\xff"), 400),
        "a list": ([], 400),
        "no request": ({"request": None}, 400),
        "no UID": ({"request": {}}, 400),
        "wrong types": (review(labels=["app"], schedulingGates="none"), 400),
        "deeply nested": (b'{"other":' + b"[" * 100_000, 400),
        "oversized": (review(padding="x" * 5 * 2**20), 413),
        "no object": ({"request": {"uid": "asked", "operation": "CREATE", "object": None}}, 200),
        "an empty object": ({"request": {"uid": "asked", "operation": "CREATE", "object": {}}}, 200),
        "as large as a pod can be": (review(padding="x" * 3 * 2**20), 200),
    }
    answers = {name: served.post(body) for name, (body, _) in bodies.items()}

    assert {name: each.status for name, each in answers.items()} == {name: each[1] for name, each in bodies.items()}
    assert all(each.json()["response"]["allowed"] for each in answers.values() if each.status == 200)
    assert served.patch_for(review())
    assert "Traceback" not in caplog.text


def test_a_renewed_certificate_is_served(served, tmp_path):
    write_certificate(tmp_path)
    renewed = (tmp_path / "tls.crt").read_text()
    wait_for("the renewal", lambda: ssl.get_server_certificate(served.address) == renewed)


@pytest.mark.parametrize(
    ("flags", "damage", "cause"),
    [
        ((), {}, "unseat.steering needs both --webhook-address and --webhook-cert-dir"),
        (("--webhook-cert-dir=.",), {}, "needs both --webhook-address"),
        (("--webhook-cert-dir=absent", "--webhook-address={free}"), {}, "absent/tls.crt: there is no such file"),
        (("--webhook-cert-dir=.", "--webhook-address={free}"), {"tls.crt": b"text"}, "not a certificate and its key"),
        (("--webhook-cert-dir=.", "--webhook-address={free}"), {"tls.key": self_signed()[1]}, "and its key"),
        (("--webhook-cert-dir=.", "--webhook-address={taken}"), {}, "address already in use"),
    ],
    ids=["no flags", "one flag", "no files", "no certificate", "another's key", "a busy port"],
)
def test_a_webhook_that_cannot_be_served_is_an_error_at_start(tmp_path, flags, damage, cause):
    write_certificate(tmp_path)
    for name, content in damage.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "policy").write_text(json.dumps(policy_file({TAINTS: {}}, {"steering": True})))
    with socket.create_server(("127.0.0.1", 0)) as taken:  # it also stands for an API server that never answers
        port = taken.getsockname()[1]
        parts = {"cluster": {"server": f"http://127.0.0.1:{port}"}, "user": {"token": "none"}}
        parts["context"] = {"cluster": "own", "user": "own"}
        kubeconfig = {f"{part}s": [{"name": "own", part: value}] for part, value in parts.items()}
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig | {"current-context": "own"}))
        flags = [flag.format(free=f"127.0.0.1:{free_port()}", taken=f"127.0.0.1:{port}") for flag in flags]
        command = [sys.executable, "-m", "unseat_cli", "run", "--policy-config-file=policy", "--kubeconfig=kubeconfig"]
        done = subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True, text=True, timeout=60)

    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    assert done.stderr.splitlines()[-1].startswith("error: ")
    assert cause.lower() in done.stderr.splitlines()[-1].lower()

"""/evict on loopback: what it asks the leader, and what it admits without asking."""

import json

import pytest
import urllib3
from anyio.from_thread import start_blocking_portal

from tests.evictor.test_webhook import write_certificate
from tests.support.build import TAINTS, eviction_review, policy_file
from unseat.base.errors import InputError
from unseat.bus.memory import MemoryBus
from unseat.policy.load import parse_document
from unseat.runtime.endpoints import Https
from unseat_evictor.adapters import relay
from unseat_evictor.adapters.webhook import Webhook
from unseat_lab.processes import free_port, wait_for

POD = "shop/web-1"
ADMITTED = {"uid": "asked", "allowed": True}


class Served:
    def __init__(self, webhook, port, certificate):
        self.relay, self.asked, self._url = webhook.relay, [], f"https://127.0.0.1:{port}/evict"
        self._pool = urllib3.PoolManager(ca_certs=certificate, retries=False, timeout=30)

    def post(self, body):
        reply = self._pool.request("POST", self._url, body=body if isinstance(body, bytes) else json.dumps(body))
        assert reply.status == 200
        return reply.json()["response"]

    def post_to_leader(self, body):
        """One that denies whatever it is asked."""
        with self.relay.answered_by(lambda asked: self.asked.append(asked) or "not yet"):
            return self.post(body)


@pytest.fixture
def served(tmp_path):
    files, port = write_certificate(tmp_path), free_port()
    webhook = Webhook(Https(("127.0.0.1", port), files), MemoryBus().connect, "lab")
    with start_blocking_portal(backend_options={"use_uvloop": True}) as portal:
        running = portal.start_task_soon(webhook.run)
        try:
            wait_for("the webhook", lambda: not webhook.not_ready())
            yield Served(webhook, port, files[0])
        finally:
            running.cancel()


def test_a_denial_is_a_429(served):
    response = served.post_to_leader(eviction_review(POD, {"deleteOptions": {"preconditions": {"uid": "u1"}}}))
    status = {"code": 429, "reason": "TooManyRequests", "message": "not yet"}
    assert response == {"uid": "asked", "allowed": False, "status": status}
    assert [(each.pod, each.uid, each.user) for each in served.asked] == [(POD, "u1", "admin")]


def test_with_no_leader_it_admits(served, monkeypatch):
    monkeypatch.setattr(relay, "ANSWER_SECONDS", 0.01)
    assert not served.post_to_leader(eviction_review(POD))["allowed"]
    assert served.post(eviction_review(POD)) == ADMITTED


def test_dry_runs_our_own_evictions_and_bad_requests_are_admitted_without_a_question(served):
    requests = [
        eviction_review(POD, dryRun=True),
        eviction_review(POD, {"deleteOptions": {"dryRun": ["All"]}}),
        eviction_review(POD, {"metadata": {"annotations": {"requested-by": "unseat"}}}),
        eviction_review(POD, subResource="binding"),
        eviction_review(POD, object=None),
        eviction_review(POD, name=7),
        eviction_review(f"shop/{'x' * 254}"),
        json.dumps(eviction_review(POD)).encode()[:-9],
        eviction_review(POD, {"padding": "x" * 5 * 2**20}),
    ]
    assert [served.post_to_leader(each) for each in requests] == [ADMITTED] * len(requests)
    for body in (b"", b"\xff\xfe", b"null", b'{"request": []}', b'{"a":' + b"[" * 100_000):
        assert served.post_to_leader(body) == {"uid": "", "allowed": True}
    assert served.asked == []


def test_the_setting_needs_surge():
    with pytest.raises(InputError, match=r"surgeOnEviction.*needs surge: true"):
        parse_document(json.dumps(policy_file({TAINTS: {}}, {"surgeOnEviction": True})), "policy", warn=pytest.fail)

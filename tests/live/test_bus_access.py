"""Credentials, TLS, and what each user of a real NATS server may do."""

import base64
import json
import os
import sys
from functools import partial
from pathlib import Path

import anyio
import nkeys
import pytest

from tests.support.build import TAINTS, policy, policy_file
from tests.support.recording import ROLES, Recording, decision, users
from tests.support.world import MAINTENANCE, World
from unseat.base.errors import Unavailable
from unseat.bus import jetstream, send
from unseat.bus.link import Forbidden, Request
from unseat.bus.settings import Access, Storage
from unseat.protocol.messages import Event, SnapshotPointer, WatcherHeartbeat
from unseat.runtime import snapshots
from unseat.runtime.certificates import self_signed
from unseat_evictor.dry_run import DryRun
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.records import Records
from unseat_lab import programs
from unseat_lab.nats import NatsServer
from unseat_lab.processes import wait_for
from unseat_planner.service import Planner

LOG, RECORDS = "unseat-default-log", "KV_unseat-default"
OWNERS = {
    "unseat.default.event.pod.added.shop": "watcher",
    "unseat.default.control.WatcherHeartbeat": "watcher",
    "$KV.unseat-default.snapshot": "watcher",
    "$O.unseat-default.C.x": "watcher",
    f"$JS.API.STREAM.UPDATE.{LOG}": "watcher",
    f"$JS.API.STREAM.CREATE.{RECORDS}": "watcher",
    "$JS.API.STREAM.PURGE.OBJ_unseat-default": "watcher",
    "unseat.default.plan.PodLifeTime": "planner",
    "unseat.default.control.PlannerHeartbeat": "planner",
    "unseat.default.control.PlansReset": "planner",
    "unseat.default.decision.evict.shop": "evictor",
    "unseat.default.control.MovesChanged": "evictor",
    "unseat.default.control.PlansWanted": "evictor",
    **{f"$KV.unseat-default.{table.key_prefix}.x": "evictor" for table in Records().tables},
    "$KV.unseat-default.status.evictor": "evictor",
    "$KV.unseat-default.evictor": "evictor",
    f"$JS.API.STREAM.PURGE.{RECORDS}": "evictor",
    "$JS.API.CONSUMER.DURABLE.CREATE.unseat-default-decisions.x": "auditor",
    f"$JS.API.STREAM.PURGE.{LOG}": None,
    f"$JS.API.STREAM.DELETE.{LOG}": None,
    f"$JS.API.STREAM.MSG.DELETE.{LOG}": None,
    f"$JS.API.CONSUMER.DELETE.{LOG}.x": None,
    f"$JS.API.CONSUMER.CREATE.{RECORDS}": None,
    f"$JS.API.DIRECT.GET.{LOG}": None,
    "$JS.API.STREAM.INFO.unseat-other-log": None,
    "unseat.other.event.pod.added.shop": None,
    "_INBOX.unseat-default.evictor.x": None,
}


@pytest.fixture
def serve(processes, capsys):
    return lambda config: Recording(NatsServer(processes, programs.nats_server(), config), capsys)


def as_user(server, user, role=None):
    access = Access(role or user.replace("auditor", "reader"), user, f"{user}-secret")
    return partial(jetstream.connect, server.url, "default", access, None if user == "auditor" else Storage())


async def until(condition):
    with anyio.fail_after(30):
        while not await condition():
            await anyio.sleep(0.02)


def test_each_user_can_do_its_work_in_any_order_of_starting(serve, processes, monkeypatch, tmp_path):
    recording = serve(users("default"))
    server, world, rules = recording.server, World("a1", "a2"), policy({TAINTS: {}})
    world.deploy("web", "a1")
    planner = Planner(rules, as_user(server, "planner"))

    async def waiting():
        return "waiting for the watcher; this user may not create" in planner.not_ready()

    async def story():
        """The dry run ends first, or it could withdraw its verdict as the planner leaves."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(planner.run)
            await dry_run()
            tasks.cancel_scope.cancel()

    async def dry_run():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(DryRun(EvictorConfig(rules, 300), as_user(server, "evictor")).run)
            await until(waiting)
            async with as_user(server, "watcher")() as bus:
                for name in "abc":  # the third makes it prune
                    await snapshots.store(bus, SnapshotPointer("e", 0, 0, name), list(world.cluster.objects()))
                node = world.change(world.cluster.nodes["a1"], taints=(MAINTENANCE,))
                await send(bus, [Event("e", 1, 0, "changed", node)])

                async def decided():
                    await send(bus, [WatcherHeartbeat("e", 1, True)])
                    return (await bus.bounds("decisions"))[1]

                await until(decided)
            tasks.cancel_scope.cancel()

    anyio.run(story)
    monkeypatch.setenv("UNSEAT_NATS_PASSWORD", "auditor-secret")
    login = ("--nats-user", "auditor")
    assert recording.audit(*login, "--durable", "x", "--since", "1h") == ["default/web-0"]
    assert recording.audit(*login, "--durable", "x") == []
    assert "Deployment/web" in recording.run("audit", "--summary", *login)
    (tmp_path / "policy").write_text(json.dumps(policy_file({TAINTS: {}})))
    assert "0 of 1 pod" in recording.run("replay", "--policy-config-file", tmp_path / "policy", *login)

    monkeypatch.setenv("NATS_USER", "auditor")
    monkeypatch.setenv("NATS_PASSWORD", "auditor-secret")
    processes.start("tap", sys.executable, Path(__file__).parents[2] / "examples/tap.py", server.url, "default")
    assert wait_for("the example", lambda: processes.log("tap")).startswith("would evict default/web-0 from a1: ")
    assert all("STREAM.CREATE" in line for line in processes.log("nats").splitlines() if "Violation" in line)


@pytest.mark.anyio
async def test_each_subject_is_for_its_owner_alone(serve):
    server = serve(users("default")).server
    for user in ROLES:
        async with as_user(server, user)() as bus:
            for subject, owner in OWNERS.items():
                try:
                    await bus._link._exchange([Request(subject, b"junk")])
                    assert user == owner, subject
                except Forbidden:
                    assert user != owner, subject
    with pytest.raises(Unavailable, match=r"may not subscribe to _INBOX\.unseat-default\.evictor"):
        async with as_user(server, "planner", role="evictor")():
            pass


@pytest.mark.anyio
async def test_a_reader_cannot_have_one_stream_delivered_into_another(serve):
    server, decisions, target = serve(users("default")).server, "unseat-default-decisions", "unseat.default.plan.x"
    async with as_user(server, "watcher")(), as_user(server, "evictor")() as evictor:
        await send(evictor, [decision("shop/web")])
        async with as_user(server, "auditor")() as bus:

            async def refused():
                return "permissions violation for subscription" in str(bus.client.last_error)

            await bus.client.subscribe(target)
            await until(refused)  # the refusal ends any request that is open, so none can serve as a barrier
            config = {"deliver_subject": target, "ack_policy": "none"}
            made = await bus._link.call(f"CONSUMER.CREATE.{decisions}", stream_name=decisions, config=config)
            info = await bus._link.call(f"CONSUMER.INFO.{decisions}.{made['name']}")
            assert (info["num_pending"], info.get("push_bound"), await bus.bounds()) == (1, None, (0, 0))


def test_tls_with_a_client_certificate_and_a_password(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("server", "client"):
        for suffix, content in zip(("crt", "key"), self_signed(), strict=True):
            Path(f"{name}.{suffix}").write_bytes(content)
    Path("right").write_text("hunter2\n")
    Path("wrong").write_text("hunter3\n")
    Path("empty").touch()
    files = f'cert_file: "{tmp_path}/server.crt", key_file: "{tmp_path}/server.key", ca_file: "{tmp_path}/client.crt"'
    recording = serve(f"tls {{{files}, verify: true}}\nauthorization {{user: me, password: hunter2}}")
    good = "--nats-ca server.crt --nats-cert client.crt --nats-key client.key --nats-user me --nats-password-file right"
    for old, new, code, error in [
        ("", "", 1, "holds no cluster named 'default'"),  # so it got in
        ("right", "wrong", 1, "Authorization Violation"),
        ("server.crt", "client.crt", 1, "certificate verify failed"),
        ("--nats-cert client.crt --nats-key client.key", "", 1, "NATS at nats://127.0.0.1"),
        ("right", "missing", 2, "--nats-password-file missing: No such file"),
        ("right", "empty", 2, "--nats-password-file empty: it is empty"),
        ("server.crt", "right", 2, "--nats-ca right: it is not a PEM certificate"),
        ("client.key", "server.key", 2, "not a PEM certificate with its unencrypted key"),
        ("--nats-user me", "", 2, "needs --nats-user"),
        ("--nats-password-file right", "", 2, "--nats-user needs"),
        ("--nats-cert client.crt", "", 2, "--nats-key needs --nats-cert"),
        ("--nats-user me --nats-password-file", "--nats-creds", 2, "does not hold a user's JWT"),
    ]:
        recording.run("audit", *good.replace(old, new).split(), code=code)
        assert error in recording.err
        assert "hunter" not in recording.err
        assert ("holds no cluster" in recording.err) == (not old)


def test_a_creds_file(serve, tmp_path):
    def text(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    def jwt(issuer, subject, **claims):
        body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "nats": claims | {"version": 2}}
        signed = ".".join(text(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, body))
        return f"{signed}.{text(issuer.sign(signed.encode()))}"

    kinds = (nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER)
    operator, system, account, user = (nkeys.from_seed(nkeys.encode_seed(os.urandom(32), kind)) for kind in kinds)
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = unlimited | dict.fromkeys(("conn", "disk_storage", "mem_storage", "streams", "consumer"), -1)
    recording = serve(f"""
        operator: "{jwt(operator, operator, type="operator")}"
        system_account: {system.public_key.decode()}
        resolver: MEMORY
        resolver_preload {{
            {system.public_key.decode()}: "{jwt(operator, system, type="account")}"
            {account.public_key.decode()}: "{jwt(operator, account, type="account", limits=limits)}"
        }}""")
    creds = tmp_path / "user.creds"
    parts = {"NATS USER JWT": jwt(account, user, type="user", **unlimited), "USER NKEY SEED": user.seed.decode()}
    whole = "".join(f"-----BEGIN {name}-----\n{part}\n------END {name}------\n" for name, part in parts.items())
    creds.write_text(whole)

    async def write():
        async with jetstream.connect(recording.server.url, "default", Access(creds=str(creds))) as bus:
            await send(bus, [decision("shop/web")])

    anyio.run(write)
    assert recording.audit("--nats-creds", creds) == ["shop/web"]
    recording.run("audit", code=1)
    assert "Authorization Violation" in recording.err
    creds.write_text(whole.replace(user.seed.decode(), "SUAnonsense"))
    recording.run("audit", "--nats-creds", creds, code=2)
    assert "does not hold a user's JWT and NKey seed" in recording.err

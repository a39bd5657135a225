"""What a service process does around its services: listening, reloading, logging, and stopping when it is done."""

import json
import logging
import os
import ssl
import subprocess
import sys
import time

import anyio
import pytest
import urllib3
from anyio.to_thread import run_sync
from msgspec.structs import replace
from prometheus_client import REGISTRY

from tests.support.build import TAINTS, policy, policy_file
from unseat.base.errors import Unavailable
from unseat.base.text import plain
from unseat.protocol.status import EvictorStatus
from unseat.runtime import edits
from unseat.runtime.certificates import self_signed
from unseat.runtime.endpoints import listen
from unseat.runtime.logs import JsonFormatter, TextFormatter
from unseat_cli.commands.services import once
from unseat_cli.commands.services.https import https_from
from unseat_cli.commands.services.reloading import PolicyFile, Rebuilt
from unseat_cli.flags.commands import build_parser
from unseat_cli.output.terminal import progress, table
from unseat_lab.processes import free_port, wait_for

HOSTILE = 'a\nINFO evict pod="b"\x1b[2J\x9b\u202e\u2028'
AT_REST = EvictorStatus(0, "me", "hash", planned=True)


@pytest.fixture
def anyio_backend(monkeypatch):
    monkeypatch.setattr(edits, "POLL_SECONDS", 0.01)
    return "asyncio"


def https(*flags):
    return https_from(build_parser().parse_args(["run", "--policy-config-file=p", *map(str, flags)]))


def test_cluster_text_stays_text():
    assert plain(HOSTILE) == r'a\nINFO evict pod="b"\x1b[2J\x9b\u202e\u2028'
    assert plain("größe 節点\u00a0x") == "größe 節点\u00a0x"
    assert table([("A", "B", "C"), ("x\ty", None, 0)]) == "A     B  C\nx\\ty  -  0"


def test_a_log_record_is_one_line():
    fields = {"detail": HOSTILE, "node": "x=y", "pod": "shop/web"}
    record = logging.makeLogRecord({"msg": HOSTILE, "levelname": "INFO", "created": 0, "fields": fields})
    text, as_json = TextFormatter().format(record), JsonFormatter().format(record)
    assert text.isprintable() and as_json.isprintable()
    assert text.startswith(f"1970-01-01T00:00:00.000Z INFO {plain(HOSTILE)} detail=")
    assert text.endswith(' node="x=y" pod=shop/web')
    assert json.loads(as_json) == {"time": "1970-01-01T00:00:00.000Z", "level": "info", "msg": HOSTILE, **fields}


def test_nothing_listens_unless_asked_for():
    assert https() is None
    assert https("--secure-port=0", "--bind-address=127.0.0.1") is None
    assert https("--bind-address=127.0.0.1").address == ("127.0.0.1", 10258)


@pytest.mark.anyio
async def test_a_certificate_is_made_kept_and_renewed(tmp_path, caplog):
    port, certificate, key = free_port(), tmp_path / "descheduler.crt", tmp_path / "descheduler.key"
    flags = ("--bind-address=127.0.0.1", f"--secure-port={port}", "--cert-dir", tmp_path)
    https(*flags)
    first, served = certificate.read_text(), https(*flags)
    assert key.stat().st_mode & 0o777 == 0o600

    def get(route):
        with urllib3.PoolManager(ca_cert_data=first, retries=False) as pool:
            return pool.request("GET", f"https://127.0.0.1:{port}{route}").status

    async with listen(lambda: ["loading"], None, served, with_metrics=False), anyio.create_task_group() as tasks:
        tasks.start_soon(served.follow_files)
        second, its_key = self_signed()
        certificate.write_bytes(second)
        await run_sync(wait_for, "a warning", lambda: "the earlier certificate stays" in caplog.text)
        assert [await run_sync(get, route) for route in ("/healthz", "/readyz", "/metrics")] == [200, 503, 404]
        key.write_bytes(its_key)
        await run_sync(wait_for, "the renewal", lambda: ssl.get_server_certificate(served.address) == second.decode())
        rsa = ("-newkey", "rsa:2048", "-nodes", "-subj", "/CN=other", "-keyout", key, "-out", certificate)
        subprocess.run(["openssl", "req", "-x509", *rsa], check=True, capture_output=True)
        third = certificate.read_text()
        await run_sync(wait_for, "another type of key", lambda: ssl.get_server_certificate(served.address) == third)
        tasks.cancel_scope.cancel()


@pytest.mark.anyio
async def test_only_a_valid_edit_of_a_config_map_rebuilds_a_service(tmp_path, caplog):
    caplog.set_level(logging.INFO, "unseat_cli")
    running = []

    class Service:
        def __init__(self, policy):
            self.settle = policy.settings.settle

        async def run(self):
            running.append(self.settle)
            try:
                await anyio.sleep_forever()
            finally:
                running.remove(self.settle)

    def swap(version, settle):
        """As the kubelet does."""
        (tmp_path / version).mkdir()
        (tmp_path / version / "policy.yaml").write_text(json.dumps(policy_file({TAINTS: {}}, {"settle": settle})))
        (tmp_path / "..new").symlink_to(version)
        os.replace(tmp_path / "..new", tmp_path / "..data")

    async def expect(line, valid):
        await run_sync(wait_for, line, lambda: line in caplog.text)
        assert REGISTRY.get_sample_value("unseat_policy_valid") == valid

    swap("1", "1s")
    (tmp_path / "policy.yaml").symlink_to("..data/policy.yaml")
    file = PolicyFile(str(tmp_path / "policy.yaml"), policy({TAINTS: {}}, {"settle": "1s"}))
    rebuilt = Rebuilt(file, Service)
    first = rebuilt.service
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(file.run)
        tasks.start_soon(rebuilt.run)
        swap("2", "soon")
        await expect("unseat.settle: 'soon' is not a duration", valid=0)
        swap("3", "1s")
        await expect("the policy is still", valid=1)
        assert (rebuilt.service, running) == (first, [1])
        swap("4", "2s")
        await run_sync(wait_for, "the new service alone", lambda: running == [2])
        (tmp_path / "policy.yaml").unlink()
        await expect("No such file", valid=0)
        assert running == [2]
        tasks.cancel_scope.cancel()


@pytest.mark.parametrize(
    ("fields", "left"),
    [
        ({}, None),
        ({"waiting": {"pdb": 3, "limit": 1, "window": 1, "backoff": 2, "queued": 1}}, None),
        ({"waiting": {"pdb": 3, "settling": 2}, "moves": 1}, "open moves: 1, settling: 2"),
        ({"held": ("a",), "clearing": ("a",)}, "nodes being cleared: 1"),
        ({"planned": False}, "planning"),
        ({"must_leave": {"soon": 2, "in-time": 1, "never": 1}}, "pods about to go: 2"),
        ({"waiting": {"rate": 9, "queued": 1}, "dry_run": True}, None),
        ({"waiting": {"settling": 1}, "dry_run": True}, "settling: 1"),
    ],
)
def test_what_a_single_run_waits_for(fields, left):
    assert once.work_left(replace(AT_REST, **fields)) == left


@pytest.mark.anyio
async def test_a_single_run_is_bounded(caplog):
    await once.until_done(lambda: replace(AT_REST, time=time.time(), moves=1), lambda: None, 0.01)
    assert "stopping at --once-timeout, 0.01s, with open moves: 1" in caplog.text
    with pytest.raises(Unavailable, match="the Lease is another's"):
        await once.until_done(lambda: None, lambda: "the Lease is another's", 0.01)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"must_leave": {"in-time": 1}}, 0),
        ({"must_leave": {"soon": 1}}, 4),
        ({"must_leave": {"never": 1}}, 3),
        ({"must_leave": {"never": 1}, "dry_run": True}, 0),
    ],
)
async def test_a_single_run_fails_if_a_pod_that_must_leave_is_left(fields, code):
    assert await once.until_done(lambda: replace(AT_REST, time=time.time(), **fields), lambda: None, 0.01) == code


def test_bash_completes_commands_and_flags():
    script = subprocess.check_output([sys.executable, "-m", "unseat_cli", "completion", "bash"], text=True)

    def complete(*words):
        ask = f"COMP_WORDS=(unseat {' '.join(words)}); COMP_CWORD={len(words)}; _shtab_unseat; echo ${{COMPREPLY[@]}}"
        return subprocess.check_output(["bash", "--norc"], input=f"{script}\n{ask}", text=True).split()

    assert complete("expl") == ["explain"]
    assert complete("drain", "--allow") == ["--allow-outage"]
    assert complete("run", "--dry") == ["--dry-run"]
    assert complete("plan", "-o", "j") == ["json"]


def test_progress_on_a_terminal_is_erased(monkeypatch):
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "w") as errors:
        monkeypatch.setattr(sys, "stderr", errors)
        with progress("Loading") as tell:
            tell("Reading \x1b")
            seen = shown.read(100)
        os.write(terminal, b"$")
        while not seen.endswith(b"$"):
            seen += shown.read(100)
    assert seen.startswith(b"\r\x1b[KReading \\x1b (")
    assert seen.endswith(b" s)\r\x1b[K$")

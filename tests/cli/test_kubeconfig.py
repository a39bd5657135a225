"""Kubeconfig forms that kubectl accepts, against a loopback server that records each request."""

import json
import os
import sys
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import aiohttp
import anyio
import pytest
import yaml

from tests.support.command import run_command
from unseat.base.errors import InputError
from unseat.kube.api import connect
from unseat.kube.kubeconfig import read_context

VERSION = "client.authentication.k8s.io/v1"
IMPERSONATION = {"as": "viewer", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.io/scope": ["c", "d"]}}


class Recorder(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.headers)
        self.send_response(401 if self.headers["Authorization"] == "Bearer expired" else 200)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def kubeconfig(server, tmp_path):
    def write(user, cluster=(), name="main", encoding="utf-8", **top):
        cluster = {"server": server.url, **dict(cluster)}
        parts = {"cluster": cluster, "user": user, "context": {"cluster": name, "user": name}}
        config = {"current-context": name} | {f"{key}s": [{"name": name, key: part}] for key, part in parts.items()}
        (tmp_path / name).write_text(yaml.safe_dump(config | top), encoding)
        return str(tmp_path / name)

    return write


@pytest.fixture
def sent(server):
    """The headers that arrive. `meanwhile` runs after the kubeconfig is first read."""

    async def call(source, meanwhile):
        async with connect(source) as api:
            meanwhile()
            async with api.stream("GET", "/api/v1/nodes", None, {"watch": "true"}, aiohttp.ClientTimeout()):
                return server.seen[-1]

    return lambda source, meanwhile=lambda: None: anyio.run(call, source, meanwhile)


@pytest.fixture
def plugin(tmp_path):
    """Its token is the request that it was given."""
    reply = f"dict(apiVersion={VERSION!r}, status=dict(token=os.environ['KUBERNETES_EXEC_INFO']))"
    (tmp_path / "plugin").write_text(f"#!{sys.executable}\nimport json, os\nprint(json.dumps({reply}))")
    (tmp_path / "plugin").chmod(0o700)
    return {"apiVersion": VERSION, "command": "./plugin", "args": None, "env": None, "interactiveMode": "Never"}


def test_impersonation_is_sent_before_and_after_a_renewal(kubeconfig, sent, server):
    sent(kubeconfig({"token": "expired"} | IMPERSONATION), lambda: kubeconfig({"token": "new"} | IMPERSONATION))
    assert [each["Authorization"] for each in server.seen] == ["Bearer expired", "Bearer new"]
    for headers in server.seen:
        found = [headers.get_all(f"Impersonate-{name}") for name in ("User", "Uid", "Group", "Extra-x.io%2Fscope")]
        assert found == [["viewer"], ["7"], ["a", "b"], ["c", "d"]]


def test_the_first_file_to_set_a_thing_wins(kubeconfig, sent, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    files = [
        tmp_path / "absent",
        tmp_path / "empty",
        kubeconfig({}, name="a", **{"current-context": ""}, users=[{"name": "b", "user": {"as": "viewer"}}]),
        kubeconfig({"as": "admin"}, name="b"),
        kubeconfig({"as": "root"}, name="c"),
    ]
    monkeypatch.setenv("KUBECONFIG", ":".join(map(str, files)))
    assert sent(None)["Impersonate-User"] == "viewer"


def test_a_renewal_keeps_the_context(kubeconfig, sent):
    source = f"{kubeconfig({'token': 'expired'})}:{kubeconfig({'token': 'elsewhere'}, name='other')}"
    headers = sent(source, lambda: kubeconfig({"token": "new"}, **{"current-context": "other"}))
    assert headers["Authorization"] == "Bearer new"


@pytest.mark.parametrize(
    "user",
    [
        {"tokenFile": "token"},
        {"tokenFile": "token", "token": "older"},
        {"tokenFile": "absent", "token": "right"},
        {"tokenFile": "token", "token": "", "exec": None, "auth-provider": None, "as-user-extra": None},
        {"token": "right\n"},
        {"token": "right", "exec": {"apiVersion": VERSION, "command": "./plugin"}},
    ],
)
def test_tokens(kubeconfig, sent, plugin, tmp_path, user):
    (tmp_path / "token").write_bytes(b"right\r\n")
    assert sent(kubeconfig(user))["Authorization"] == "Bearer right"


def test_utf_16_a_server_without_a_scheme_and_no_compression(kubeconfig, sent, server):
    cluster = {"server": server.url.removeprefix("http://"), "disable-compression": True, "proxy-url": ""}
    assert sent(kubeconfig({}, cluster, encoding="utf-16"))["Accept-Encoding"] == "identity"


def test_paths_are_relative_to_the_file_that_names_them(kubeconfig, tmp_path):
    (tmp_path / "users").mkdir()
    (tmp_path / "users/config").write_text("users: [{name: main, user: {client-certificate: me.crt}}]")
    cluster = {"server": "127.0.0.1:6443", "certificate-authority": "ca.crt"}
    context = read_context([str(tmp_path / "users/config"), kubeconfig({}, cluster)])
    assert context.user == {"client-certificate": str(tmp_path / "users/me.crt")}
    assert context.cluster == {"server": "https://127.0.0.1:6443", "certificate-authority": str(tmp_path / "ca.crt")}


@pytest.mark.parametrize("provide", [False, True])
def test_a_plugin_beside_the_kubeconfig_is_told_of_the_cluster(kubeconfig, sent, server, plugin, tmp_path, provide):
    (tmp_path / "ca").write_text("PEM")
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    cluster = {"certificate-authority": "ca", "extensions": [extension]}
    headers = sent(kubeconfig({"exec": plugin | {"provideClusterInfo": provide}}, cluster))
    info = {"server": server.url, "certificate-authority-data": b64encode(b"PEM").decode(), "config": {"audience": "a"}}
    spec = json.loads(headers["Authorization"].removeprefix("Bearer "))["spec"]
    assert spec == {"interactive": False} | ({"cluster": info} if provide else {})


def test_a_missing_plugin_is_named_with_its_hint(kubeconfig, sent, plugin, caplog):
    assert "Authorization" not in sent(kubeconfig({"exec": plugin | {"command": "./absent", "installHint": "Get it."}}))
    assert "absent failed: No such file or directory. Get it." in caplog.text


@pytest.mark.parametrize(
    ("user", "cluster", "message"),
    [
        ({}, {"proxy-url": "socks5://me:secret@127.0.0.1:1"}, "a socks5 proxy, which is not supported"),
        ({}, {"server": ""}, "no server is given"),
        ({"as-groups": ["a"]}, {}, "need `as`"),
        ({"as": "a", "as-groups": "b"}, {}, "as-groups"),
        ({"token": "secret\nsecret"}, {}, "the token has a line break"),
        ({"tokenFile": "absent"}, {}, "No such file"),
        ({"auth-provider": {"name": "azure"}}, {}, "'azure' is not supported"),
        ({"exec": {"apiVersion": VERSION}}, {}, "`command`"),
    ],
)
def test_refused_before_any_request(kubeconfig, sent, server, user, cluster, message):
    with pytest.raises(InputError, match=message) as refusal:
        sent(kubeconfig(user, cluster))
    assert "secret" not in str(refusal.value).partition("credentials: ")[2]
    assert not server.seen


@pytest.mark.parametrize("command", ["status", "pause", "resume", "lift-holds"])
def test_the_context_flag_chooses_the_credentials(kubeconfig, server, capsys, monkeypatch, command):
    files = [kubeconfig({"token": name}, name=name) for name in ("current", "chosen")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))
    monkeypatch.setattr(Recorder, "do_GET", lambda self: (server.seen.append(self.headers), self.send_error(403)))

    assert run_command(capsys, command, "--context=chosen").code in (1, 2)  # the server refuses everything
    assert {headers["Authorization"] for headers in server.seen} == {"Bearer chosen"}

    mistyped = run_command(capsys, command, "--context=chose")
    assert (mistyped.code, "no context 'chose'" in mistyped.err) == (2, True)

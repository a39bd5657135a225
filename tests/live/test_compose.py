"""compose.yaml's services, each in a container as Compose would make it."""

import json
import subprocess
import sys
from base64 import b64encode

from tests.deploy.chart import compose
from tests.live.container import nats_container, unseat_container
from tests.support.build import TAINTS, policy_file
from unseat_lab.processes import free_port, wait_for


def test_the_services_start_and_evict_with_a_flattened_kubeconfig(site, tmp_path):
    site.nodes("a1")
    web = site.deploy("web", 1)
    site.nodes("a2")
    plane, port = site.plane, free_port()
    server = {"server": plane.url, "certificate-authority-data": b64encode(plane.authority.read_bytes()).decode()}
    kubeconfig = plane.write_kubeconfig("flattened", {"token": plane.token}, server)
    (tmp_path / "policy.yaml").write_text(json.dumps(policy_file({TAINTS: {}})))
    (tmp_path / "data").mkdir()
    variables = {"KUBECONFIG": str(kubeconfig), "UNSEAT_POLICY_DIR": str(tmp_path), "UNSEAT_DRY_RUN": "false"}
    services = compose(**variables)["services"]

    nats = services.pop("nats")
    command, data = (
        [*nats["command"], "--addr=127.0.0.1", f"--port={port}"],
        {nats["volumes"][0]["target"]: tmp_path / "data"},
    )
    nats_container(site.processes, nats["image"], command, user=1000, env={}, mounts={}, writable=data)
    checks = []
    for name, service in services.items():
        http = f"127.0.0.1:{free_port()}"
        local = json.dumps(service).replace("127.0.0.1:8080", http).replace("=:8080", f"={http}")
        local = json.loads(local.replace("nats://nats:4222", f"nats://127.0.0.1:{port}"))
        assert local["read_only"] and all(each["read_only"] for each in local["volumes"])
        mounts = {each["target"]: each["source"] for each in local["volumes"]}
        options = {"user": local["user"], "env": local["environment"], "tmpfs": local.get("tmpfs", ())}
        container = unseat_container(site.processes, name, local["command"], mounts=mounts, **options)
        checks.append((container.process, local["healthcheck"]["test"][2:]))

    def is_healthy(process, check):
        assert process.poll() is None
        return subprocess.run([sys.executable, *check], capture_output=True).returncode == 0

    for each in checks:
        wait_for("a service to be healthy", lambda each=each: is_healthy(*each))
    site.client.change_node("a1", unschedulable=True)
    site.wait_for_placement("web", a2=1)
    assert site.evicted() == web

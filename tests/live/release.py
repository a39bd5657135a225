"""A release of the chart in the lab. Its pods are admitted but run nothing, so their commands run as processes."""

import json
import sys
from base64 import b64decode
from contextlib import suppress

import urllib3

from tests.deploy.chart import CHART, helm
from unseat_cli.lab import programs
from unseat_cli.lab.client import Client
from unseat_cli.lab.processes import free_port, is_listening, wait_for

# No proxy routes a Service's address here. The API server follows an ExternalName, and still checks the Service's name.
_WEBHOOK_ON_LOOPBACK = """#!/bin/sh
sed -e 's|path: /steer, port: 443|path: /steer, port: {port}|' \\
    -e 's|targetPort: webhook}}|&\\n  type: ExternalName\\n  externalName: 127.0.0.1|'
"""


class Release:
    def __init__(self, site):
        self.site, self.client, self.processes = site, site.client, site.processes
        self.namespace = site.add_namespace(**{"pod-security.kubernetes.io/enforce": "restricted"})
        self.target = ("unseat", f"--namespace={self.namespace}", f"--kubeconfig={site.plane.kubeconfig}")
        self.nats_port = free_port()
        self.nats_url = f"nats://127.0.0.1:{self.nats_port}"
        self.running, self._ports = {}, {}
        self.webhook_port = free_port()
        self._post_renderer = self.processes.folder / "post-renderer"
        self._post_renderer.write_text(_WEBHOOK_ON_LOOPBACK.format(port=self.webhook_port))
        self._post_renderer.chmod(0o755)

    def apply(self, values):
        """Returns the notes."""
        flags = (*self.target[1:], f"--post-renderer={self._post_renderer}")
        return helm("upgrade", "--install", self.target[0], CHART, *flags, values=values)

    def pod(self, component):
        """The newest, once the API server has admitted it."""
        path = f"/api/v1/namespaces/{self.namespace}/pods?labelSelector=app.kubernetes.io/component={component}"
        pods = wait_for(f"a {component} pod to be admitted", lambda: self.client.items(path))
        return max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])

    def data(self, plural, name):
        data = self.client.call("GET", f"/api/v1/namespaces/{self.namespace}/{plural}/{name}")["data"]
        return {key: b64decode(value).decode() for key, value in data.items()} if plural == "secrets" else data

    def token(self, account):
        path = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{account}/token"
        return self.client.call("POST", path, {"spec": {}})["status"]["token"]

    def client_of(self, component):
        plane = self.site.plane
        return Client(plane.url, plane.authority, self.token(self.pod(component)["spec"]["serviceAccountName"]))

    def mount(self, component):
        """Writes the pod's volumes under a folder of its own, as a kubelet does at the start and after each change."""
        spec, root = self.pod(component)["spec"], self.processes.folder / component
        volumes = {each["name"]: each for each in spec.get("volumes", ())}
        for mount in spec["containers"][0].get("volumeMounts", ()):
            volume, folder, files = volumes[mount["name"]], root / mount["mountPath"][1:], {}
            if source := volume.get("configMap"):
                files = self.data("configmaps", source["name"])
            elif source := volume.get("secret"):
                data = self.data("secrets", source["secretName"])
                files = {each["path"]: data[each["key"]] for each in source["items"]}
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                (folder / ".new").write_text(text)
                (folder / ".new").replace(folder / name)
        return root

    def start_nats(self):
        root, [container] = self.mount("nats"), self.pod("nats")["spec"]["containers"]
        references = {each["name"]: each["valueFrom"]["secretKeyRef"] for each in container["env"]}
        env = {name: self.data("secrets", each["name"])[each["key"]] for name, each in references.items()}
        config = root / container["args"][0].removeprefix("--config=/")
        config.write_text(config.read_text().replace('"/data"', f'"{root}/data"'))
        self._ports["nats"] = free_port()
        ports = ("--addr=127.0.0.1", f"--port={self.nats_port}", f"--http_port={self._ports['nats']}")
        self.processes.start("nats", programs.nats_server(), f"--config={config}", *ports, env=env)
        wait_for("nats-server", lambda: is_listening(self.nats_port))

    def start(self, component):
        """With the pod's arguments and token. Only paths and addresses are changed."""
        spec, root = self.pod(component)["spec"], self.mount(component)
        self._ports[component] = port = free_port()
        local = {"=/etc/": f"={root}/etc/", "=:8080": f"=127.0.0.1:{port}", "nats://unseat-nats:4222": self.nats_url}
        local["=:10250"] = f"=127.0.0.1:{self.webhook_port}"
        args = json.dumps(spec["containers"][0]["args"])
        for inside, outside in local.items():
            args = args.replace(inside, outside)
        kubeconfig = root / "none"
        if spec["automountServiceAccountToken"]:
            kubeconfig = self.site.plane.write_kubeconfig(component, {"token": self.token(spec["serviceAccountName"])})
        command, env = [sys.executable, "-m", "unseat_cli", *json.loads(args)], {"KUBECONFIG": str(kubeconfig)}
        self.running[component] = self.processes.start(component, *command, env=env)
        return self.running[component]

    def passes_probes(self, component):
        assert component not in self.running or self.running[component].poll() is None
        [container] = self.pod(component)["spec"]["containers"]
        paths = [probe["httpGet"]["path"] for key, probe in container.items() if key.endswith("Probe")]
        with suppress(urllib3.exceptions.HTTPError):
            urls = [f"http://127.0.0.1:{self._ports[component]}{path}" for path in paths]
            return all(urllib3.request("GET", url, retries=False, timeout=5).status == 200 for url in urls)

    def wait_for_probes(self, *components):
        for component in components:
            wait_for(f"the {component}'s probes", lambda component=component: self.passes_probes(component))

    def metric(self, component, name):
        lines = urllib3.request("GET", f"http://127.0.0.1:{self._ports[component]}/metrics").data.decode().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))

    def kill(self, *components):
        for component in components:
            self.running[component].kill()
            self.running.pop(component).wait()

    def run_hook(self):
        """Of a helm command that is waiting for it."""
        uid = self.pod("lift-holds")["metadata"]["uid"]
        assert self.start("lift-holds").wait() == 0
        wait_for("its pod to run", lambda: self.site.kubelet.pods[uid]["status"]["phase"] == "Running")
        path = f"/api/v1/namespaces/{self.namespace}/pods/{self.pod('lift-holds')['metadata']['name']}"
        self.client.call("PATCH", f"{path}/status", {"status": {"phase": "Succeeded"}})
        return path

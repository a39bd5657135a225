"""A release of the chart in the lab. Its pods are admitted but run nothing, so this runs their containers."""

import json
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import urllib3

from tests.deploy.chart import CHART, ROOT, helm
from tests.live.container import nats_container, unseat_container
from tests.live.shell import unseat
from tests.support.build import TAINTS, policy_file
from unseat_lab import manifests
from unseat_lab.client import Client
from unseat_lab.processes import free_port, wait_for

SERVICES = ("watcher", "planner", "evictor")
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_REVISION = "deployment.kubernetes.io/revision"
# No proxy routes a Service's address here. The API server follows an ExternalName, and still checks the Service's name.
_WEBHOOK_ON_LOOPBACK = """#!/bin/sh
sed -e 's|path: /steer, port: 443|path: /steer, port: {port}|' \\
    -e 's|targetPort: webhook}}|&\\n  type: ExternalName\\n  externalName: 127.0.0.1|'
"""


def values(dry_run, hold_nodes=False, **more):
    policy = policy_file({TAINTS: {}}, {"holdNodes": hold_nodes})
    return {"dryRun": dry_run, "cluster": "lab", "deschedulerPolicy": policy, **more}


class Release:
    def __init__(self, site):
        self.site, self.client, self.processes = site, site.client, site.processes
        self.namespace = site.add_namespace(**{"pod-security.kubernetes.io/enforce": "restricted"})
        self.target = ("unseat", f"--namespace={self.namespace}", f"--kubeconfig={site.plane.kubeconfig}")
        self.nats_port = free_port()
        self.nats_url = f"nats://127.0.0.1:{self.nats_port}"
        self.running, self._pods, self._ports = {}, {}, {}
        self.source = ROOT
        self.webhook_port = free_port()
        self._post_renderer = self.processes.folder / "post-renderer"
        self._post_renderer.write_text(_WEBHOOK_ON_LOOPBACK.format(port=self.webhook_port))
        self._post_renderer.chmod(0o755)

    def add_volume(self, **spec):
        """For NATS's claim. Its pod would otherwise stay Pending, and never be replaced."""
        spec |= {"capacity": {"storage": "8Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}
        self.client.create(manifests.manifest("v1", "PersistentVolume", self.namespace, spec=spec))

    def apply(self, values, *flags):
        """Installs or upgrades to the chart under `source`. Returns the notes."""
        flags = (*self.target[1:], f"--post-renderer={self._post_renderer}", *flags)
        return helm(
            "upgrade", "--install", self.target[0], self.source / CHART.relative_to(ROOT), *flags, values=values
        )

    def _items(self, api, plural, component):
        query = f"labelSelector=app.kubernetes.io/component={component}"
        return self.client.items(f"{api}/namespaces/{self.namespace}/{plural}?{query}")

    def _revision(self, component):
        """The labels of the pods that have the current template, or None while the controller has not seen it."""
        for owner in self._items("/apis/apps/v1", "statefulsets" if component == "nats" else "deployments", component):
            if owner["status"].get("observedGeneration") != owner["metadata"]["generation"]:
                return None
            if component == "nats":
                return {"controller-revision-hash": owner["status"]["updateRevision"]}
            sets = self._items("/apis/apps/v1", "replicasets", component)
            newest = max(sets, key=lambda each: int(each["metadata"]["annotations"][_REVISION]))
            return newest["spec"]["selector"]["matchLabels"]
        return {}

    def pod(self, component):
        """The one with the current template, once the API server has admitted it."""

        def current():
            labels, pods = self._revision(component), self._items("/api/v1", "pods", component)
            for pod in pods if labels is not None else ():
                if labels.items() <= pod["metadata"]["labels"].items() and "deletionTimestamp" not in pod["metadata"]:
                    return pod
            return None

        return wait_for(f"a {component} pod to be admitted", current)

    def data(self, plural, name):
        data = self.client.call("GET", f"/api/v1/namespaces/{self.namespace}/{plural}/{name}")["data"]
        return {key: b64decode(value).decode() for key, value in data.items()} if plural == "secrets" else data

    def token(self, account):
        path = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{account}/token"
        return self.client.call("POST", path, {"spec": {}})["status"]["token"]

    def client_of(self, component):
        plane = self.site.plane
        return Client(plane.url, plane.authority, self.token(self.pod(component)["spec"]["serviceAccountName"]))

    def _write(self, component, path, files):
        folder = self.processes.folder / component / path[1:]
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / ".new").write_text(text)
            (folder / ".new").replace(folder / name)
        return folder

    def _mount(self, component, spec):
        """Writes the pod's volumes, as a kubelet does at the start and after each change. Returns them by path."""
        volumes, mounts = {each["name"]: each for each in spec.get("volumes", ())}, {}
        for mount in spec["containers"][0].get("volumeMounts", ()):
            volume, files = volumes[mount["name"]], {}
            if source := volume.get("configMap"):
                files = self.data("configmaps", source["name"])
            elif source := volume.get("secret"):
                data = self.data("secrets", source["secretName"])
                files = {each["path"]: data[each["key"]] for each in source["items"]}
            mounts[mount["mountPath"]] = self._write(component, mount["mountPath"], files)
        return mounts

    def _environment(self, container):
        host, port = self.site.plane.url.removeprefix("https://").split(":")
        env = {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
        for each in container.get("env", ()):
            secret = each.get("valueFrom", {}).get("secretKeyRef")
            env[each["name"]] = self.data("secrets", secret["name"])[secret["key"]] if secret else each["value"]
        return env

    def _start(self, component, spec):
        """With the pod's own user, arguments, environment, mounts and token. Only addresses are changed."""
        [container], mounts = spec["containers"], self._mount(component, spec)
        assert container["securityContext"]["readOnlyRootFilesystem"]
        account = spec.get("serviceAccountName", "default")
        # This fails without the account, as the admission plugin that is off here would.
        token = None if account == "default" else self.token(account)
        if spec["automountServiceAccountToken"]:
            files = {"token": token, "ca.crt": self.site.plane.authority.read_text(), "namespace": self.namespace}
            mounts[_ACCOUNT] = self._write(component, _ACCOUNT, files)
        writable = [each["mountPath"] for each in container.get("volumeMounts", ()) if not each.get("readOnly")]
        options = {
            "user": spec["securityContext"]["runAsUser"],
            "env": self._environment(container),
            "writable": {path: mounts.pop(path) for path in writable},
            "mounts": mounts,
        }
        self._ports[component] = port = free_port()
        if component == "nats":
            ports = ("--addr=127.0.0.1", f"--port={self.nats_port}", f"--http_port={port}")
            command = [*container["command"], *container["args"], *ports]
            return nats_container(self.processes, container["image"], command, **options)
        local = {"=:8080": f"=127.0.0.1:{port}", "=:10250": f"=127.0.0.1:{self.webhook_port}"}
        args = json.dumps(container["args"]).replace("nats://unseat-nats:4222", self.nats_url)
        for inside, outside in local.items():
            args = args.replace(inside, outside)
        return unseat_container(self.processes, component, json.loads(args), source=self.source, **options)

    def run(self, *components):
        """Does the kubelet's part after an install or upgrade: starts new pods, and updates the files of the others."""
        for component in components:
            pod = self.pod(component)
            if component in self.running and self._pods[component]["metadata"]["uid"] == pod["metadata"]["uid"]:
                self._mount(component, pod["spec"])
                continue
            if component in self.running:
                self.running[component].stop(gracefully=True)
            self.running[component], self._pods[component] = self._start(component, pod["spec"]), pod
        for component in components:
            wait_for(f"the {component}'s probes", lambda component=component: self.passes_probes(component))

    def passes_probes(self, component):
        assert self.running[component].process.poll() is None
        [container] = self._pods[component]["spec"]["containers"]
        paths = [probe["httpGet"]["path"] for key, probe in container.items() if key.endswith("Probe")]
        with suppress(urllib3.exceptions.HTTPError):
            urls = [f"http://127.0.0.1:{self._ports[component]}{path}" for path in paths]
            return all(urllib3.request("GET", url, retries=False, timeout=5).status == 200 for url in urls)

    def metrics(self, component):
        return urllib3.request("GET", f"http://127.0.0.1:{self._ports[component]}/metrics").data.decode()

    def metric(self, component, name):
        lines = self.metrics(component).splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(f"{name} ")), None)

    def reaches_webhook(self, namespace, owned=True, **spec):
        """Whether the API server asks the single pod about such a new pod."""
        owners = [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web"}] if owned else []
        restricted = self.pod("run")["spec"]
        spec = manifests.pod_spec(securityContext=restricted["securityContext"], **spec)
        spec["containers"][0]["securityContext"] = restricted["containers"][0]["securityContext"]
        before = self.metric("run", "unseat_webhook_seconds_count")
        pod = manifests.manifest("v1", "Pod", "new", {"ownerReferences": owners}, spec=spec)
        self.client.call("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)
        return self.metric("run", "unseat_webhook_seconds_count") > before

    def ask(self, *words):
        """The output of a command that reads NATS, as the user `auditor`."""
        password = self._write("auditor", "/login", self.data("secrets", "unseat-nats")) / "auditor"
        login = (f"--nats-url={self.nats_url}", "--nats-user=auditor", f"--nats-password-file={password}")
        return unseat(*words, "--cluster=lab", *login).out

    def audit(self, verdict):
        """The names of the pods in the decisions with this verdict."""
        lines = self.ask("audit", f"--verdict={verdict}", "--output=json").splitlines()
        return [json.loads(line)["pod"].partition("/")[2] for line in lines]

    def kill(self, *components):
        for component in components:
            self.running.pop(component).stop()

    def with_hooks(self, command, checks=(None,)):
        """Calls `command`, which has Helm wait for a hook's Job for each of `checks`, and runs those Jobs.

        A check is called when its Job's container has ended, before Helm goes on.
        """
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(command)
            for check in checks:
                self._run_hook(self.pod("lift-holds"), check)
            waiting.result()

    def _run_hook(self, pod, check):
        name, uid, job = pod["metadata"]["name"], pod["metadata"]["uid"], pod["metadata"]["ownerReferences"][0]["uid"]
        assert self._start("lift-holds", pod["spec"]).process.wait() == 0
        if check:
            check()
        wait_for("its pod to be bound", lambda: self.site.kubelet.pods[uid]["spec"].get("nodeName"))
        if self.site.kubelet.start_seconds is not None:  # or the kubelet's word would come after ours
            wait_for("it to run", lambda: self.site.kubelet.pods[uid]["status"]["phase"] == "Running")
        path = f"/api/v1/namespaces/{self.namespace}/pods/{name}"
        self.client.call("PATCH", f"{path}/status", {"status": {"phase": "Succeeded"}})
        jobs = f"/apis/batch/v1/namespaces/{self.namespace}/jobs"
        wait_for(
            "Helm to delete the Job", lambda: job not in [each["metadata"]["uid"] for each in self.client.items(jobs)]
        )
        self.client.call("DELETE", path, {"gracePeriodSeconds": 0})  # no garbage collector runs here

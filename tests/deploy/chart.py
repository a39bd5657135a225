"""The chart, as the real helm renders it."""

import json
import os
import subprocess
from pathlib import Path

import yaml

from tests.support.tools import tool
from unseat_cli.flags.commands import build_parser

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/unseat"
HOLDS = {"dryRun": False, "deschedulerPolicy": {"unseat": {"holdNodes": True}}}

# What it takes to give released pods back.
GIVING_BACK = {(None, "pods", None, verb) for verb in ("get", "list", "patch")} | {
    (None, "deployments.apps", None, "get"),
    (None, "replicasets.apps", None, "list"),
    (None, "poddisruptionbudgets.policy", None, "list"),
}


class Refused(Exception):
    pass


def helm(*args, values=None):
    given = [] if values is None else ["--values=-"]
    done = subprocess.run([tool("helm"), *args, *given], input=json.dumps(values), capture_output=True, text=True)
    if done.returncode:
        raise Refused(done.stderr)
    return done.stdout


def compose(**env):
    """compose.yaml, as Compose resolves it with these variables."""
    env = {"PATH": os.environ["PATH"], "HOME": "/home/user", **env}
    command = [tool("docker-compose"), "--env-file=/dev/null", "config", "--format=json"]
    return json.loads(subprocess.run(command, cwd=ROOT, env=env, capture_output=True, check=True).stdout)


def parse(args):
    """By the real command line."""
    return build_parser().parse_args(args)


class Rendered:
    def __init__(self, manifests):
        self.objects = [each for each in yaml.load_all(manifests, yaml.CSafeLoader) if each]

    def all(self, *kinds):
        return [each for each in self.objects if each["kind"] in kinds]

    def one(self, kind, component):
        [found] = [each for each in self.all(kind) if each["metadata"]["name"].endswith(f"-{component}")]
        return found

    def pods(self):
        """Each pod spec, by its container's name."""
        specs = [each["spec"]["template"]["spec"] for each in self.all("Deployment", "StatefulSet", "Job")]
        return {spec["containers"][0]["name"]: spec for spec in specs}

    def flags(self, component):
        return parse(self.pods()[component]["containers"][0]["args"])

    def policy_text(self):
        return self.one("ConfigMap", "policy")["data"]["policy.yaml"]

    def grants(self):
        """For each account: (namespace or None, resource, name or None, verb)."""
        roles = {(each["kind"], each["metadata"]["name"]): each for each in self.all("Role", "ClusterRole")}
        grants = {}
        for binding in self.all("RoleBinding", "ClusterRoleBinding"):
            role = roles[binding["roleRef"]["kind"], binding["roleRef"]["name"]]
            for subject in binding["subjects"]:
                grants.setdefault(subject["name"].removeprefix("unseat-"), set()).update(permissions(role))
        return grants


def permissions(role):
    return {
        (role["metadata"].get("namespace"), f"{resource}.{group}".rstrip("."), name, verb)
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [None])
        for verb in rule["verbs"]
    }


def render(values=None, kubernetes="1.34.0", apis=()):
    flags = "--namespace=unseat", f"--kube-version={kubernetes}", *(f"--api-versions={api}" for api in apis)
    return Rendered(helm("template", "unseat", CHART, *flags, values=values))

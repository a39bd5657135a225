"""Prices and minimums, from a real API server and a real Prometheus to the log and to the commands."""

import time
from pathlib import Path

import yaml

from tests.live.test_eviction_api import account
from tests.support import build
from tests.support.autoscaler import status_config_map
from tests.support.tools import start_prometheus
from unseat.policy.load import load_policy
from unseat_cli.flags.commands import build_parser
from unseat_cli.readers.cluster import load_cluster
from unseat_lab.processes import wait_for

ROLES = list(yaml.safe_load_all(Path(__file__).parents[2].joinpath("deploy/rbac.yaml").read_text()))


def rules_of(*names):
    return [rule for role in ROLES if role["metadata"]["name"] in names for rule in role.get("rules", ())]


def test_the_watcher_and_the_commands_read_both_and_go_on_without_the_right(site, nats, processes, capsys):
    url = start_prometheus(processes, {"record": "node_total_hourly_cost", "expr": "0.25", "labels": {"node": "a1"}})
    site.nodes("a1")
    site.create(status_config_map({"eks-web-1ac3f0de": 2}, time.time(), namespace=site.name))
    providers = [{"source": "Prometheus", "prometheus": {"url": url}}]
    fleet = site.start({build.HIGH: build.HIGH_CPU}, nats, [], metricsProviders=providers)
    flag, usual = f"--cluster-autoscaler-namespace={site.name}", rules_of("unseat-watcher", "unseat-leases")
    without, granted = account(site, "old", usual), account(site, "new", usual + rules_of("unseat-autoscaler-status"))

    def read(kubeconfig):
        args = build_parser().parse_args(["plan", f"--kubeconfig={kubeconfig}", flag])
        cluster = load_cluster(args, load_policy(str(fleet.policy_file), print))
        return [e.per_hour for e in cluster.prices.values()], [e.min_nodes for e in cluster.node_groups.values()]

    wait_for("the series and the rights", lambda: read(granted) == ([0.25], [2]))
    assert read(without) == ([0.25], [])
    assert f"grant get on the ConfigMap {site.name}/cluster-autoscaler-status" in capsys.readouterr().err

    def run_watcher(name, kubeconfig):
        fleet.kubeconfig = kubeconfig
        fleet.start(name, flag)
        wait_for("its epoch", lambda: "publishing epoch" in processes.log(name))
        fleet.running[name].terminate()
        fleet.running.pop(name).wait()

    run_watcher("watcher-old", without)
    assert processes.log("watcher-old").count("grant get on the ConfigMap") == 1
    run_watcher("watcher-new", granted)
    # The price is in both first snapshots, so the handover has no event for it.
    [event] = [each for each in site.tap(nats, "log", type="Event") if each["object"]["kind"].startswith("Node")]
    assert (event["what"], event["object"]["name"], event["object"]["minNodes"]) == ("added", "eks-web-1ac3f0de", 2)

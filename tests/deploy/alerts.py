"""The chart's alerts, as promtool evaluates them."""

import json
import subprocess

from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.chart import CHART
from tests.support.tools import tool

RULES = CHART / "files/alerts.yaml"


def promtool(*args):
    done = subprocess.run([tool("promtool"), *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def case(title, series, alert, firing):
    """Expects so many of the alerts that match the pattern `alert` to fire at minute 70. A value lasts a minute."""
    query, expected = f'ALERTS{{alertname=~"{alert}", alertstate="firing"}}', []  # a failure then names them
    if firing:
        query, expected = f"count({query})", [{"labels": "{}", "value": firing}]
    return {
        "name": title,
        "interval": "1m",
        "input_series": [{"series": key, "values": values} for key, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "70m", "exp_samples": expected}],
    }


def check(folder, cases, rules=RULES):
    (folder / "cases.yaml").write_text(json.dumps({"rule_files": [str(rules)], "tests": cases}))
    promtool("test", "rules", folder / "cases.yaml")


def steady(pages):
    """The series of each instance's /metrics page, as if they had stayed so for 70 minutes."""
    series = {}
    for instance, page in pages.items():
        for sample in (each for family in text_string_to_metric_families(page) for each in family.samples):
            labels = sample.labels | {"job": "unseat", "instance": instance}
            selector = ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items())
            series[f"{sample.name}{{{selector}}}"] = f"{sample.value:f}x70"
    return series

"""A command line written for kubernetes-sigs/descheduler."""

import pytest

from unseat_cli.flags import upstream
from unseat_cli.flags.commands import build_parser

IGNORED = (
    "--client-connection-qps=50 --client-connection-burst 100 --leader-elect-renew-deadline=107s "
    "--leader-elect-retry-period=26s --tls-sni-cert-key=a.crt,a.key --tls-cipher-suites=x --tls-curve-preferences=29 "
    "--enable-http2 --disable-http2-serving=true --http2-max-streams-per-connection=9 --permit-address-sharing "
    "--permit-port-sharing=false --vmodule=a=3 --log-flush-frequency=5s --log-json-split-stream "
    "--log-text-split-stream --log-json-info-buffer-size=1M --log-text-info-buffer-size=0 "
    "--otel-collector-endpoint=x --otel-transport-ca-cert=x --otel-service-name=x --otel-trace-namespace=x "
    "--otel-sample-rate=0.5 --otel-fallback-no-op-on-error"
)


def parse(line):
    return build_parser().parse_args(["run", "--policy-config-file=p", *line.split()])


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("", "dry_run", False),
        ("--dry-run --v=3", "dry_run", True),
        ("--dry-run=true", "dry_run", True),
        ("--dry-run true", "dry_run", True),
        ("--dry-run=T", "dry_run", True),
        ("--dry-run=false", "dry_run", False),
        *((line, "v", 3) for line in ("--v=3", "--v 3", "-v 3", "-v=3", "-v3")),
        ("-v", "v", 4),
        ("--descheduling-interval=0s", "descheduling_interval", 0),
        ("--client-connection-kubeconfig=k", "kubeconfig", ("k", "")),
        ("--context=c --kubeconfig=k", "kubeconfig", ("k", "c")),
        ("--leader-elect=true --leader-elect-lease-duration=2m17s", "leader_elect_lease_duration", 137),
        ("--leader-elect --leader-elect-resource-lock=leases --disable-metrics", "disable_metrics", True),
    ],
)
def test_spellings(line, name, value):
    args = parse(line)
    assert getattr(args, name) == value
    assert list(upstream.remarks(args)) == []


def test_each_flag_without_a_meaning_gets_one_warning():
    flags = [word.partition("=")[0] for word in IGNORED.split() if word.startswith("--")]
    remarks = list(upstream.remarks(parse(f"{IGNORED} --vmodule=b=1 --leader-elect=false --feature-gates=Other=true")))
    assert [remark.split()[0] for remark in remarks] == [*flags, "--leader-elect=false", "--feature-gates:"]


@pytest.mark.parametrize(
    ("gates", "on"),
    [
        ("", False),
        ("--feature-gates=Other=false,EvictionsInBackground=true", True),
        ("--feature-gates=EvictionsInBackground=true --feature-gates=Other=true", True),
        ("--feature-gates=AllAlpha=true", True),
        ("--feature-gates=EvictionsInBackground=false,AllAlpha=true", False),
    ],
)
def test_the_feature_gate(gates, on):
    assert upstream.in_background(parse(gates)) is on


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--dry-run=", "'' is neither true nor false"),
        ("--dry-run=yes", "'yes' is neither true nor false"),
        ("--v=high", "'high' is not a level"),
        ("--descheduling-interval=-1m", "it must not be negative"),
        ("--feature-gates=EvictionsInBackground", "write it like EvictionsInBackground=true"),
        ("--secure-port=65536", "is not a port"),
        ("--leader-elect-lease-duration=1s", "it must be from 5s to 1h"),
        ("--leader-elect-resource-namespace=../nodes", "is not the name of a namespace"),
        ("--tls-cert-file=a", "give both --tls-cert-file and --tls-private-key-file"),
        ("--tls-cert-file=a --tls-private-key-file=b", "a: there is no such file"),
        ("--tls-cert-file=p --tls-private-key-file=p", "p and p are not a certificate and its key"),
        ("--cert-dir=p", "--cert-dir p: File exists"),
    ],
)
def test_wrong_values(unseat, write, examples, line, message):
    result = unseat("run", "--policy-config-file", write("p", (examples / "policy.yaml").read_text()), *line.split())
    assert result.code == 2
    assert message in result.err

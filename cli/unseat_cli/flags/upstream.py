"""The flags of kubernetes-sigs/descheduler, so that its command line works as it stands."""

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator

from unseat_cli.flags import values
from unseat_cli.flags.common import add_switch
from unseat_cli.flags.repeats import Pairs, differs_from_earlier

SECURE_PORT = 10258
_BACKGROUND = "EvictionsInBackground"

# Why a flag has no effect here, and the flags. Those that end in `?` are switches.
_IGNORED = {
    "the policy's evictionsPerSecond and burst set the pace": "client-connection-qps client-connection-burst",
    "it follows from --leader-elect-lease-duration": "leader-elect-renew-deadline leader-elect-retry-period",
    "one certificate is served, with Python's choice of ciphers": (
        "tls-sni-cert-key tls-cipher-suites tls-curve-preferences"
    ),
    "only HTTP/1.1 is served": "enable-http2? disable-http2-serving? http2-max-streams-per-connection",
    "the port is not shared": "permit-address-sharing? permit-port-sharing?",
    "each line is logged at once, to standard error": (
        "log-flush-frequency log-json-split-stream? log-text-split-stream? "
        "log-json-info-buffer-size log-text-info-buffer-size"
    ),
    "-v sets one level for everything": "vmodule",
    "unseat sends no traces": (
        "otel-collector-endpoint otel-transport-ca-cert otel-service-name otel-trace-namespace otel-sample-rate "
        "otel-fallback-no-op-on-error?"
    ),
}
_WHY_IGNORED = {f"--{name.rstrip('?')}": why for why, names in _IGNORED.items() for name in names.split()}
_EARLIER_INTERVAL = "the first --descheduling-interval"
_WHY_IGNORED[_EARLIER_INTERVAL] = "it is given again, and as in upstream the last value counts"


class _Ignore(Action):
    def __call__(self, parser: ArgumentParser, args: Namespace, value: object, flag: str | None = None) -> None:
        args.ignored = [*args.ignored, flag]


class LastInterval(Action):
    """Upstream's chart passes --descheduling-interval itself, and then again from cmdOptions to override that."""

    def __call__(self, parser: ArgumentParser, args: Namespace, value: object, flag: str | None = None) -> None:
        if differs_from_earlier(args, self.dest, value):
            args.ignored = [*args.ignored, _EARLIER_INTERVAL]
        setattr(args, self.dest, value)


def _gates(text: str) -> list[tuple[str, bool]]:
    pairs = [each.partition("=") for each in text.split(",") if each.strip()]
    if not all(name.strip() and equals for name, equals, _ in pairs):
        raise ArgumentTypeError(f"write it like {_BACKGROUND}=true")
    return [(name.strip(), values.boolean(value.strip())) for name, _, value in pairs]


def _verbosity(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise ArgumentTypeError(f"{text!r} is not a level; write one like 4")
    return int(text)


def _lease_seconds(text: str) -> int:
    if not 5 <= (seconds := values.duration(text)) <= 3600:
        raise ArgumentTypeError("it must be from 5s to 1h")
    return round(seconds)


def add_logging(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("logs").add_argument
    add("--logging-format", choices=("text", "json"), default="text", help="default: text")
    add("-v", "--v", metavar="LEVEL", nargs="?", const=4, default=0, type=_verbosity, help="from 4, log details too")


def add_serving(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("/healthz, /readyz and /metrics", "Without one of these, nothing listens.")
    add = group.add_argument
    add("--http-address", metavar="HOST:PORT", type=values.address, help="serve them over HTTP")
    add("--secure-port", metavar="PORT", type=values.port, help=f"and over HTTPS (default: {SECURE_PORT}; 0 is off)")
    add("--bind-address", metavar="IP", help="the address for HTTPS (default: 0.0.0.0)")
    add("--tls-cert-file", metavar="FILE", type=values.file, help="default: a self-signed certificate")
    add("--tls-private-key-file", metavar="FILE", type=values.file, help="that certificate's key")
    add("--cert-dir", metavar="DIR", type=values.file, help="holds descheduler.crt and .key, which are made if missing")
    versions, says = [f"VersionTLS1{minor}" for minor in range(4)], "VersionTLS13 refuses 1.2, the least otherwise"
    add("--tls-min-version", choices=versions, metavar="VERSION", help=says)
    add_switch(group, "--disable-metrics", "leave out /metrics")


def add_election(parser: ArgumentParser, evictor: bool) -> None:
    group = parser.add_argument_group("Leases")
    add = group.add_argument
    add_switch(group, "--leader-elect", SUPPRESS, default=True)
    add("--leader-elect-resource-lock", choices=("leases",), help=SUPPRESS)
    purpose = "default: the pod's own, or else kube-system"
    add("--leader-elect-resource-namespace", metavar="NAME", type=values.namespace, help=purpose)
    add("--leader-elect-lease-duration", metavar="DURATION", type=_lease_seconds, default=15, help="default: 15s")
    if evictor:
        purpose = "the evictor's Lease (default: unseat-CLUSTER-evictor)"
        add("--leader-elect-resource-name", metavar="NAME", type=values.object_name, help=purpose)


def add_feature_gates(parser: ArgumentParser) -> None:
    purpose = f"{_BACKGROUND}=true lets KubeVirt migrate its pods"
    parser.add_argument("--feature-gates", metavar="GATES", type=_gates, action=Pairs, default=[], help=purpose)


def add_ignored(parser: ArgumentParser) -> None:
    parser.set_defaults(ignored=[])
    for name in " ".join(_IGNORED.values()).split():
        flag, switch = f"--{name.rstrip('?')}", name.endswith("?")
        parser.add_argument(flag, action=_Ignore, nargs="?" if switch else None, default=SUPPRESS, help=SUPPRESS)


def in_background(args: Namespace) -> bool:
    gates = dict(args.feature_gates)
    return bool(gates.get(_BACKGROUND, gates.get("AllAlpha")))


def remarks(args: Namespace) -> Iterator[str]:
    """On each flag that was given and has no effect."""
    for flag in dict.fromkeys(args.ignored):
        yield f"{flag} has no effect: {_WHY_IGNORED[flag]}"
    if not getattr(args, "leader_elect", True) and not getattr(args, "dry_run", False):
        yield "--leader-elect=false has no effect: the evictor always takes a Lease, which also holds the pause"
    for gate in dict(getattr(args, "feature_gates", ())):
        if gate not in (_BACKGROUND, "AllAlpha"):
            yield f"--feature-gates: {gate} has no effect: the only gate is {_BACKGROUND}"

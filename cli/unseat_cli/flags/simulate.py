"""The flags of `simulate`."""

import re
from argparse import ArgumentParser, ArgumentTypeError

from unseat_cli.flags import values
from unseat_cli.flags.common import AddCommand, add_cluster_source, add_policy, add_switch
from unseat_cli.flags.repeats import Pairs
from unseat_cli.output.terminal import default_output

FAILURES = ("outage", "pending", "new-pending")
_MOST_NODES, _MOST_SEEDS = 10_000, 100
_SCALE_HELP = "scale one workload, those of NAMESPACE/*, or all; with times, as in 0.5@23:00, the steps of a day's load"


def add_simulate(command: AddCommand) -> None:
    parser = command("simulate", "simulate", "Run a policy to its end on a model of the cluster, changing nothing.")
    add_policy(parser, required=False, default="the Helm chart's policy")
    add_cluster_source(parser)
    purpose = "table is one screen; wide, the default in a pipe, adds every move, outage and pod that stays"
    formats = ("table", "wide", "json", "html")
    parser.add_argument("-o", "--output", choices=formats, default=default_output(), help=purpose)
    purpose = "a second policy, whose outcome is shown beside the first"
    parser.add_argument("--against", metavar="FILE", type=values.file, help=purpose)
    purpose = f"exit with 3 on any of these, separated by commas: {', '.join(FAILURES)}"
    parser.add_argument("--fail-on", metavar="WHAT", type=_failures, action="extend", default=[], help=purpose)
    _add_what_ifs(parser)
    _add_assumptions(parser)


def _add_what_ifs(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("what if (each may be repeated, and they combine)")
    for flag, metavar, parse, purpose in (
        ("--cordon", "NODES", values.text, "cordon nodes: names with commas, or a label selector"),
        ("--lose-zone", "ZONE", values.text, "remove a zone's nodes at once, with their pods"),
        ("--lose-node", "NODES", values.text, "the same for nodes: names with commas, or a label selector"),
        ("--add-nodes", "NODE=COUNT", _more_nodes, "add that many nodes like an existing one"),
        ("--scale", "[WORKLOAD=]FACTOR[@TIME]", _scaling, _SCALE_HELP),
        ("--set", "KEY=VALUE", _setting, "override a setting of the policy's `unseat:` block"),
    ):
        action: type[Pairs] | str = Pairs if flag in ("--scale", "--set") else "append"
        group.add_argument(flag, metavar=metavar, type=parse, action=action, default=[], help=purpose)
    purpose = "lose those zones and nodes only once the policy and the autoscaler are done, and see if the pods fit"
    add_switch(group, "--lose-afterwards", purpose)


def _add_assumptions(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("assumptions")
    group.add_argument("--seed", metavar="N", type=int, default=0, help="for the scheduler's draws (default: 0)")
    purpose = "try this many seeds, to show how much is luck (default: 3 for a small run, and 1 for JSON)"
    group.add_argument("--seeds", metavar="COUNT", type=_seeds, help=purpose)
    purpose = "whether an autoscaler removes empty nodes (default: if a strategy empties nodes, or --scale has times)"
    add_switch(group, "--remove-empty-nodes", purpose, default=None)
    purpose = "how long a node is empty before it is removed (default: 10m, or 30s for a node of Karpenter's)"
    group.add_argument("--scale-down-time", metavar="DURATION", type=values.duration, help=purpose)
    for flag, parse, default, purpose in (
        ("--start-time", values.duration, "10s", "from a pod's binding until it is ready"),
        ("--stop-time", values.duration, "2s", "from its eviction until it has gone, within its grace period"),
        ("--scale-up-time", values.duration, "2m", "with timed steps, how long an added node takes to be ready"),
        ("--horizon", values.positive_duration, "24h", "stop after this much simulated time"),
    ):
        group.add_argument(
            flag, metavar="DURATION", type=parse, default=default, help=f"{purpose} (default: {default})"
        )


def default_assumptions() -> dict[str, object]:
    """For a command that simulates, and has no flags for them."""
    _add_assumptions(parser := ArgumentParser())
    return vars(parser.parse_args([]))


def _failures(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in FAILURES:
            raise ArgumentTypeError(f"{name!r} is not one of {', '.join(FAILURES)}")
    return names


def _seeds(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= _MOST_SEEDS:
        raise ArgumentTypeError(f"{text!r} is not a count from 1 to {_MOST_SEEDS}")
    return int(text)


def _more_nodes(text: str) -> tuple[str, int]:
    parts = re.fullmatch(r"(?:node/)?([^=]+)=([0-9]{1,9})", text.strip())
    if not parts or not 1 <= int(parts[2]) <= _MOST_NODES:
        raise ArgumentTypeError(
            f"{text!r} is not NODE=COUNT, with a count from 1 to {_MOST_NODES}; write one like node-1=3"
        )
    return parts[1], int(parts[2])


def _scaling(text: str) -> tuple[str, float]:
    """The key is `WORKLOAD` or `WORKLOAD@HH:MM`, and the workload is empty for all of them."""
    parts = re.fullmatch(r"(?:([^=@]+)=)?([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)(?:@(.*))?", text.strip())
    if not parts:
        raise ArgumentTypeError(
            f"{text!r} is not [WORKLOAD=]FACTOR[@TIME], with a factor of 0 or more; "
            "write one like 0.5, shop/web=2, 'shop/*=1.5' or 0.5@23:00"
        )
    if parts[3] is None:
        return parts[1] or "", float(parts[2])
    if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", parts[3]):
        raise ArgumentTypeError(f"{text!r} has no time of day from 00:00 to 23:59; write one like 0.5@23:00")
    return f"{parts[1] or ''}@{parts[3]:0>5}", float(parts[2])


def _setting(text: str) -> tuple[str, str]:
    parts = re.fullmatch(r"\s*(?:unseat\.)?([^=\s]+)\s*=\s*(\S.*)", text, re.DOTALL)
    if not parts:
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE; write one like holdNodes=true")
    return parts[1], parts[2]

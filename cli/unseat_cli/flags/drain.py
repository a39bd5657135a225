"""The flags of `drain`, which are spelt as kubectl's."""

import re
from argparse import SUPPRESS, ArgumentTypeError

from unseat.base.selectors import parse_selector
from unseat_cli.flags import values
from unseat_cli.flags.bus import add_cluster_flag
from unseat_cli.flags.common import AddCommand, add_autoscaler_namespace, add_kubeconfig, add_output
from unseat_cli.flags.repeats import Parser

_DRY_RUNS = {"client": True, "server": True, "none": False}


def add_drain(command: AddCommand) -> None:
    parser = command("drain", "drain", "Cordon nodes and move their pods, without taking a workload down.")
    assert isinstance(parser, Parser)
    purpose = "a node's name, or node/NAME"
    parser.add_list("nodes", metavar="NODE", type=_node, help=purpose)
    parser.add_argument("-l", "--selector", metavar="SELECTOR", type=_selector, help="the nodes with these labels")
    for flags, purpose in (
        (["--delete-emptydir-data", "--delete-local-data"], "also move pods with an emptyDir, whose data is lost"),
        (["--force"], "also evict pods with no owner, and running Jobs, which are otherwise left to finish"),
        (["--allow-outage"], "also evict a workload's only ready pod where its replacement cannot start first"),
        (["--ignore-not-found"], "count a node that is gone as drained, and accept a selector that matches none"),
    ):
        parser.add_go_switch(*flags, type=values.boolean, help=purpose)
    parser.add_go_switch("--ignore-daemonsets", type=values.boolean, default=True, help="always on")
    parser.add_go_switch("--dry-run", type=_dry_run, help="forecast the drain, and change nothing")
    purpose = "give up after this long, with exit code 4 (default: 0, for no limit)"
    parser.add_argument("--timeout", metavar="DURATION", type=values.duration, default=0, help=purpose)
    purpose = "the time that each pod gets to stop (default: -1, for its own)"
    parser.add_argument("--grace-period", metavar="SECONDS", type=_grace_period, help=purpose)
    add_output(parser)
    source = parser.add_mutually_exclusive_group()
    add_kubeconfig(parser, source)
    purpose = "with --dry-run, forecast from the output of kubectl get; may be repeated"
    source.add_argument("--snapshot", metavar="FILE", type=values.file, action="append", help=purpose)
    parser.add_argument("--now", type=values.moment, help=SUPPRESS)
    add_cluster_flag(parser)
    purpose = "where the evictor's Lease is, or is made (default: look everywhere, and make it in kube-system)"
    parser.add_argument("--lease-namespace", metavar="NAME", type=values.namespace, help=purpose)
    add_autoscaler_namespace(parser)


def _node(text: str) -> str:
    return values.text(re.sub(r"^(node|nodes|no)/", "", text))


def _selector(text: str) -> str:
    try:
        parse_selector(text := values.text(text))
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from error
    return text


def _dry_run(text: str) -> bool:
    try:
        return _DRY_RUNS[text] if text in _DRY_RUNS else values.boolean(text)
    except ArgumentTypeError:
        raise ArgumentTypeError(f"{text!r} is none of client, server, none, true and false") from None


def _grace_period(text: str) -> int | None:
    if not re.fullmatch(r"-?[0-9]{1,9}", text):
        raise ArgumentTypeError(f"{text!r} is not a whole number of seconds")
    return None if int(text) < 0 else int(text)

"""No flag drops a repeated value in silence."""

from argparse import _StoreAction

import pytest

from unseat_cli.flags.commands import build_parser
from unseat_cli.flags.upstream import remarks

RUN = "run --policy-config-file=p"


def test_no_flag_keeps_only_its_last_value():
    [commands] = build_parser()._subparsers._group_actions
    actions = [action for parser in commands.choices.values() for action in parser._actions]
    assert len(actions) > 100
    assert [action.option_strings for action in actions if isinstance(action, _StoreAction)] == []


@pytest.mark.parametrize(
    ("line", "first", "second"),
    [
        ("plan", "-n a", "--namespace=b"),
        ("plan", "-l a=b", "-l c=d"),
        ("plan", "-o wide", "-o json"),
        ("plan", "--context=a", "--context=b"),
        ("simulate", "--set burst=1", "--set unseat.burst=2"),
        ("simulate", "--scale 2", "--scale 3"),
        ("audit --nats-url=n", "--since=1h", "--since=2h"),
        ("audit", "--nats-url=me:hunter2@a", "--nats-url=me:hunter2@b"),
        (RUN, "--dry-run", "--dry-run=false"),
        (RUN, "--kubeconfig=a", "--client-connection-kubeconfig=b"),
        (RUN, "--feature-gates=A=true", "--feature-gates=B=true,A=false"),
    ],
)
def test_another_value_is_an_error_and_the_same_is_harmless(unseat, line, first, second):
    result = unseat(*f"{line} {first} {second}".split())
    assert result.code == 2
    assert "given twice, with different values" in result.err and "hunter2" not in result.err
    parser = build_parser()
    assert parser.parse_args(f"{line} {first} {first}".split()) == parser.parse_args(f"{line} {first}".split())


def test_upstreams_chart_overrides_its_own_interval():
    args = build_parser().parse_args(f"{RUN} --descheduling-interval=5m --descheduling-interval=1h".split())
    assert args.descheduling_interval == 3600
    [remark] = remarks(args)
    assert remark.startswith("the first --descheduling-interval has no effect")

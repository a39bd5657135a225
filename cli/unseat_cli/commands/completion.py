"""`unseat completion`."""

from argparse import ArgumentParser, Namespace, _SubParsersAction

import shtab

from unseat_cli.flags.commands import build_parser

_PATHS = {"FILE": shtab.FILE, "DIR": shtab.DIRECTORY}


def run(args: Namespace) -> None:
    parser = build_parser()
    _mark_paths(parser)
    print(shtab.complete(parser, args.shell))


def _mark_paths(parser: ArgumentParser) -> None:
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            for command in action.choices.values():
                _mark_paths(command)
        elif action.metavar in _PATHS:
            vars(action)["complete"] = _PATHS[str(action.metavar)]

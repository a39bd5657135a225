"""Runs the `unseat` command in the test's own process."""

import json
from dataclasses import dataclass

from unseat_cli.main import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def verdicts(self):
        return {each["pod"]: each["verdict"] for each in self.json["decisions"]}


def run_command(capsys, *argv):
    try:
        code = main(list(map(str, argv)))
    except SystemExit as stop:
        code = stop.code
    return Result(code, *capsys.readouterr())


def with_defaults(flags, *defaults):
    """The flags, and each default such as `-o=json` whose flag is not among them. A flag takes only one value."""
    given = [str(flag) for flag in flags]
    return [*(each for each in defaults if not any(flag.startswith(each.split("=")[0]) for flag in given)), *flags]

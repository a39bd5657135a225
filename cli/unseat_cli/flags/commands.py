"""Every command, in the order of `unseat --help`."""

from argparse import ArgumentParser

from unseat_cli.flags import values
from unseat_cli.flags.advise import add_advise
from unseat_cli.flags.drain import add_drain
from unseat_cli.flags.history import add_history
from unseat_cli.flags.operating import add_operating
from unseat_cli.flags.plan import add_plan
from unseat_cli.flags.repeats import Parser
from unseat_cli.flags.services import add_services
from unseat_cli.flags.simulate import add_simulate


def build_parser() -> ArgumentParser:
    parser = Parser(prog="unseat", description="A Kubernetes descheduler that reacts to events.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, module: str, purpose: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        sub.set_defaults(module=module)
        return sub

    add_advise(command)
    add_drain(command)
    add_plan(command)
    add_simulate(command)
    validate = command("validate", "validate", "Check a policy, without a cluster.")
    validate.add_argument(
        "file", metavar="FILE", type=values.file, help="a policy, or its ConfigMap; - is standard input"
    )
    add_services(command)
    add_operating(command)
    add_history(command)
    command("demo", "demo", "Watch a cordon move pods on a throwaway control plane.")
    completion = command("completion", "completion", "Print a script that completes unseat's flags in a shell.")
    completion.add_argument("shell", choices=("bash", "zsh", "fish"))
    return parser

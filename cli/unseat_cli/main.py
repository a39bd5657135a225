"""The command line. Each command imports what it needs only when it runs, so that the offline ones start quickly."""

import errno
import gc
import io
import os
import sys
from importlib import import_module

from unseat.base.errors import InputError, Unavailable, Unfinished
from unseat_cli.flags.commands import build_parser
from unseat_cli.output.terminal import note


def _discard_output() -> None:
    """Python would otherwise try again at exit to write what is left, and print a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _known_failure(error: BaseException) -> InputError | Unavailable | None:
    if isinstance(error, BaseExceptionGroup):
        failures = [_known_failure(each) for each in error.exceptions]
        return failures[0] if all(failures) else None
    if isinstance(error, MemoryError):
        error.__traceback__ = None  # its frames hold what filled the memory
        return Unavailable("out of memory; raise the limit on this process, or give it a snapshot with fewer objects")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        _discard_output()
        return Unavailable(f"the output is incomplete: {error.strerror}")
    return error if isinstance(error, InputError | Unavailable) else None


def main(argv: list[str] | None = None) -> int:
    gc.set_threshold(20_000)  # imports and planning make many objects, and hardly any cycle
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal or pipe takes UTF-8
    parser = build_parser()
    args = parser.parse_args(argv)
    if args.version:
        print(f"unseat {import_module('importlib.metadata').version('unseat')}")
        return 0
    if args.command is None:
        parser.print_help(sys.stderr)
        return 2
    try:
        import_module(f"unseat_cli.commands.{args.module}").run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return Unfinished.INTERRUPTED
    except Unfinished as ending:
        return ending.code
    except BrokenPipeError:  # as under `| head`
        _discard_output()
    except Exception as error:
        if (failure := _known_failure(error)) is None:
            raise
        for line in str(failure).split("\n"):
            note(f"error: {line}")
        return 2 if isinstance(failure, InputError) else 1
    return 0

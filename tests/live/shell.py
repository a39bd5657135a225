"""The `unseat` command, in this process, which spares a test a second of imports each time."""

import io
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

from unseat_cli.main import main


def unseat(*words, code=0):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        actual = main(list(map(str, words)))
    print(f"$ unseat {words[0]}\n{out.getvalue()}{err.getvalue()}")  # pytest shows this if the test failed
    assert actual == code
    return SimpleNamespace(out=out.getvalue(), err=err.getvalue())

"""Child processes that cannot outlive this one."""

import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")
_handed_out: set[int] = set()


def free_port() -> int:
    """Below the range that outgoing connections draw from, so that none takes it before its server starts."""
    while True:
        port = random.randrange(12000, 32000)
        if port not in _handed_out:
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                _handed_out.add(port)
                return port


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def wait_for(what: str, condition: Callable[[], T | None], seconds: float = 60) -> T:
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > give_up:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.02)
    return result


class Processes:
    """They join the process group of a shell that kills the group when its input closes, however this process ends."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="unseat-lab-"))
        self._children: list[subprocess.Popen[bytes]] = []
        self._warden = subprocess.Popen(
            ["sh", "-c", "trap '' HUP; read _; kill -KILL 0"], stdin=subprocess.PIPE, process_group=0
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._warden.communicate()
        for child in self._children:
            child.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self, name: str, *command: object, env: dict[str, str] | None = None) -> "subprocess.Popen[bytes]":
        """`env` adds to this process's own."""
        with open(self.folder / f"{name}.log", "ab") as log:
            child = subprocess.Popen(
                [*map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                cwd=self.folder,
                env=os.environ | (env or {}),
                process_group=self._warden.pid,
            )
        self._children.append(child)
        return child

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

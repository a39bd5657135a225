"""A NATS server with JetStream."""

import shutil

from unseat_cli.lab.processes import Processes, free_port, is_listening, wait_for


class NatsServer:
    def __init__(self, processes: Processes, program: str) -> None:
        self._processes, self._program, self._port = processes, program, free_port()
        self._store = processes.folder / f"jetstream-{self._port}"
        self.url = f"nats://127.0.0.1:{self._port}"
        self.start()

    def start(self) -> None:
        flags = ("--addr=127.0.0.1", f"--port={self._port}", "--jetstream", f"--store_dir={self._store}")
        self._process = self._processes.start("nats", self._program, *flags)
        wait_for("nats-server", lambda: is_listening(self._port))

    def kill(self, lose_storage: bool = False) -> None:
        self._process.kill()
        self._process.wait()
        if lose_storage:
            shutil.rmtree(self._store)

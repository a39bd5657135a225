"""NATS servers with JetStream."""

import shutil

from unseat_lab.processes import Processes, free_port, is_listening, wait_for


class NatsServer:
    def __init__(self, processes: Processes, program: str, config: str = "") -> None:
        """`config` is the text of a configuration file, less the address and the storage."""
        self._processes, self._program, self.port = processes, program, free_port()
        self._store = processes.folder / f"jetstream-{self.port}"
        self._config = processes.folder / f"nats-{self.port}.conf"
        self._config.write_text(f"server_name: nats-{self.port}\n{config}\n")
        self.url = f"nats://127.0.0.1:{self.port}"
        self.start()

    def start(self) -> None:
        flags = ("--addr=127.0.0.1", f"--port={self.port}", "--jetstream", f"--store_dir={self._store}")
        self._process = self._processes.start("nats", self._program, f"--config={self._config}", *flags)
        wait_for("nats-server", lambda: is_listening(self.port))

    def kill(self, lose_storage: bool = False) -> None:
        self._process.kill()
        self._process.wait()
        if lose_storage:
            shutil.rmtree(self._store)

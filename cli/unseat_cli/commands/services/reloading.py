"""Takes up edits of the policy file while the services run."""

import logging
import os
from collections.abc import Callable
from typing import Generic, TypeVar

import anyio
from prometheus_client import Gauge

from unseat.base.errors import InputError
from unseat.policy.load import load_policy
from unseat.policy.rules import Policy
from unseat.runtime.edits import Edits, policy_errors
from unseat.runtime.process import Service
from unseat.runtime.supervision import Wakeup

_VALID = Gauge("unseat_policy_valid", "0 while the policy file is invalid, and an earlier policy is in force")
S = TypeVar("S", bound=Service, covariant=True)
log = logging.getLogger(__name__)


class PolicyFile:
    """A service that tells its `listeners` of each new valid policy."""

    def __init__(self, path: str, policy: Policy) -> None:
        self._path, self.policy = path, policy
        self.listeners: list[Callable[[Policy], None]] = []
        _VALID.set(1)

    def not_ready(self) -> None:
        """An invalid edit leaves the services at work."""

    async def run(self) -> None:
        log.info("the policy is %s", self.policy.hash)
        if not os.path.isfile(self._path):  # a pipe can be read only once
            return
        edits, edited = Edits(self._path), False
        while True:
            await edits.wait()
            self._read(edited)
            edited = True

    def _read(self, edited: bool) -> None:
        warnings: list[str] = []
        try:
            policy = load_policy(self._path, warnings.append)
        except InputError as error:
            _VALID.set(0)
            policy_errors[:] = str(error).split("\n")
            for line in policy_errors:
                log.error("the policy %s stays, since the edit is invalid: %s", self.policy.hash, line)
            return
        _VALID.set(1)
        policy_errors.clear()
        changed = policy.hash != self.policy.hash
        for warning in warnings if edited or changed else ():
            log.warning("%s", warning)
        if changed:
            log.info("the policy is now %s, and was %s", policy.hash, self.policy.hash)
            self.policy = policy
            for listener in self.listeners:
                listener(policy)
        elif edited:
            log.info("the policy is still %s", policy.hash)


class Rebuilt(Generic[S]):
    """A service that is stopped and built anew for each policy, so that nothing judged under the old one is left."""

    def __init__(self, file: PolicyFile, build: Callable[[Policy], S]) -> None:
        self._file, self._build, self._outdated = file, build, Wakeup()
        self.service = build(file.policy)
        file.listeners.append(lambda _: self._outdated.set())

    def not_ready(self) -> str | None:
        return self.service.not_ready()

    async def run(self) -> None:
        while True:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self.service.run)
                await self._outdated.wait()
                tasks.cancel_scope.cancel()
            self.service = self._build(self._file.policy)

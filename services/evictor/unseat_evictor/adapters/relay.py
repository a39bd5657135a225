"""Takes a webhook's question about an eviction to the leader: by a call in its own process, or else over the log."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import anyio

from unseat.base.errors import Unavailable
from unseat.bus import Bus, send
from unseat.protocol.messages import EvictionAnswered, EvictionAsked

ANSWER_SECONDS = 1  # below the webhook's timeout. A leader that takes longer does not count as being at work
Answer = Callable[[EvictionAsked], str]  # returns why the eviction is denied, or nothing


@dataclass
class _Question:
    answered: anyio.Event = field(default_factory=anyio.Event)
    denial: str = ""


class Relay:
    """It remembers no answer, so nothing is denied unless a leader has just said so."""

    def __init__(self) -> None:
        self._leader: Answer | None = None
        self._bus: Bus | None = None
        self._open: dict[str, _Question] = {}

    @contextmanager
    def answered_by(self, leader: Answer) -> Iterator[None]:
        """For as long as this process leads."""
        self._leader = leader
        try:
            yield
        finally:
            self._leader = None

    @contextmanager
    def connected_to(self, bus: Bus) -> Iterator[None]:
        """For as long as the caller reads the log, and passes the answers to `take`."""
        self._bus = bus
        try:
            yield
        finally:
            self._bus = None

    async def ask(self, pod: str, uid: str, user: str) -> str:
        """Why the eviction of the pod, given as namespace/name, is denied for now. Empty if it is admitted."""
        asked = EvictionAsked(secrets.token_hex(8), pod, uid, user)
        if self._leader:
            return self._leader(asked)
        if self._bus is None:
            return ""
        question = self._open[asked.token] = _Question()
        try:
            with anyio.move_on_after(ANSWER_SECONDS), suppress(Unavailable):
                await send(self._bus, [asked])
                await question.answered.wait()
            return question.denial
        finally:
            del self._open[asked.token]

    def take(self, answer: EvictionAnswered) -> None:
        if question := self._open.get(answer.token):
            question.denial = answer.denial
            question.answered.set()

"""What the active evictor says on its Lease, so that `unseat drain` can follow it without NATS."""

import msgspec

from unseat.base.selectors import Value
from unseat.protocol.status import HeldBackPods


class Progress(Value, frozen=True):
    holder: str  # an evictor of an earlier version leaves its predecessor's annotation in place
    command: str = ""  # `drain` or `once`, if it gives the Lease up when it is done
    halted: str | None = None
    held_back: tuple[HeldBackPods, ...] = ()  # on cordoned nodes, those that are not about to go
    complete: bool = True  # no such group was left out
    drains_nothing: str = ""  # why its policy moves no pod off any cordoned node, if so

    @property
    def temporary(self) -> bool:
        return bool(self.command)

    @property
    def annotation(self) -> str:
        return msgspec.json.encode(self).decode()


def read_progress(annotation: str, holder: str) -> Progress | None:
    """None unless that holder has written it."""
    try:
        progress = msgspec.json.decode(annotation, type=Progress)
    except ValueError:
        return None
    return progress if progress.holder == holder else None

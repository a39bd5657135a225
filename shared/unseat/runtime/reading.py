"""Decoding on the busy paths: in one pass, and only as the type that the subject stands for."""

from functools import lru_cache
from typing import Any, TypeVar, get_args

from msgspec.json import Decoder

from unseat.protocol.messages import REQUESTS_SUBJECT, VERSION, Event, EvictorRequest, LogMessage, Message, Plan, decode

M = TypeVar("M", bound=Message)
_ROOTS = {Event: "event", Plan: "plan"}
_WITH_OWN_SUBJECT = [each for each in get_args(LogMessage) if each not in get_args(EvictorRequest)]
_DECODERS = {_ROOTS.get(each, f"control.{each.__name__}"): Decoder(each) for each in _WITH_OWN_SUBJECT}
_DECODERS[REQUESTS_SUBJECT] = Decoder(EvictorRequest)
_ANYTHING = Decoder(LogMessage)


def read(data: bytes, decoder: "Decoder[M]") -> M:
    """As `messages.decode`, which reads everything twice, and so is left to tell what is wrong."""
    try:
        message = decoder.decode(data)
    except ValueError:
        return decode(data, decoder)
    return message if message.version == VERSION else decode(data, decoder)


@lru_cache(maxsize=4096)
def _decoder(subject: str) -> "Decoder[Any] | None":
    return next((decoder for root, decoder in _DECODERS.items() if f"{subject}.".startswith(f"{root}.")), None)


def read_log_entry(subject: str, data: bytes) -> LogMessage:
    """Permissions go by subject, so an Event on a planner's subject must not pass for the watcher's."""
    decoder = _decoder(subject)
    message: LogMessage = read(data, decoder or _ANYTHING)
    if decoder is None:
        raise ValueError(f"a {type(message).__name__} does not belong on this subject")
    return message

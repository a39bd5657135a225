"""Logs on standard error: one line a record, whatever its text holds.

A record may carry values by name, as `extra={"fields": {...}}`.
"""

import json
import logging
from datetime import UTC, datetime

from unseat.base.text import plain

_OURS = ("unseat", "unseat_watcher", "unseat_planner", "unseat_evictor", "unseat_cli")


def _parts(formatter: logging.Formatter, record: logging.LogRecord) -> tuple[str, dict[str, object]]:
    moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    failure = {"exception": formatter.formatException(record.exc_info)} if record.exc_info else {}
    return moment, getattr(record, "fields", {}) | failure


def _word(value: object) -> str:
    text = str(value)
    bare = text.isprintable() and not any(mark in text for mark in ' "=')
    return text if bare else json.dumps(text, ensure_ascii=False)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment, fields = _parts(self, record)
        pairs = (f"{name}={_word(value)}" for name, value in fields.items())
        return plain(" ".join((moment, record.levelname, record.getMessage(), *pairs)))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment, fields = _parts(self, record)
        return json.dumps({"time": moment, "level": record.levelname.lower(), "msg": record.getMessage()} | fields)


def start_logging(level: int = logging.INFO, style: str = "text") -> None:
    """Libraries stay at warnings, since their debugging lines may hold credentials."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if style == "json" else TextFormatter())
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler])
    logging.captureWarnings(True)
    for name in _OURS:
        logging.getLogger(name).setLevel(level)

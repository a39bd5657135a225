"""Kubernetes quantities and Go durations."""

import math
import re
from datetime import UTC, datetime
from fractions import Fraction
from functools import lru_cache

_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_QUANTITY = re.compile(rf"([+-]?{_NUMBER}(?:[eE][+-]?\d{{1,2}})?)([KMGTPE]i|[numkMGTPE])?")
_SCALES: dict[str | None, Fraction] = {
    None: Fraction(1),
    **{suffix: Fraction(1, 1000**power) for power, suffix in enumerate("mun", 1)},
    **{suffix: Fraction(1000**power) for power, suffix in enumerate("kMGTPE", 1)},
    **{f"{suffix}i": Fraction(1024**power) for power, suffix in enumerate("KMGTPE", 1)},
}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_SPAN = rf"({_NUMBER})({'|'.join(_SECONDS)})"
_INT64_MAX = 2**63 - 1
_LAST_MOMENT = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


@lru_cache(maxsize=4096)
def parse_quantity(resource: str, quantity: str | float) -> int:
    """Millicores for cpu and whole units for the rest, rounded up as the scheduler does."""
    parts = _QUANTITY.fullmatch(str(quantity))
    if not parts:
        raise ValueError(f"{quantity!r} is not a quantity of {resource}")
    return min(math.ceil(Fraction(parts[1]) * _SCALES[parts[2]] * (1000 if resource == "cpu" else 1)), _INT64_MAX)


def parse_duration(text: str) -> float:
    if text == "0":
        return 0.0
    if not re.fullmatch(rf"[+-]?(?:{_SPAN})+", text):
        raise ValueError(f"{text!r} is not a duration; write one like 90s, 10m or 1h30m (the largest unit is h)")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, text))
    if seconds > _INT64_MAX / 1e9:
        raise ValueError(f"{text!r} is too long a duration")
    return -seconds if text.startswith("-") else seconds


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((f"{hours:.0f}", "h"), (f"{minutes:.0f}", "m"), (f"{rest:g}", "s"))
    return "".join(amount + unit for amount, unit in parts if amount != "0") or "0s"


def format_time(moment: float) -> str:
    shown = datetime.fromtimestamp(min(max(moment, 0), _LAST_MOMENT), UTC)
    return shown.isoformat(timespec="seconds").replace("+00:00", "Z")


def parse_price(text: str) -> float | None:
    """None unless it is a plain number from 0. `float` alone would take "nan", and read "0_384" as 384."""
    return float(text) if re.fullmatch(rf"{_NUMBER}(?:[eE]-[0-9]{{1,3}})?", text) else None

"""Pods in a snapshot, stored by field, so that what siblings share is written and decoded once."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import attrgetter, eq
from typing import Any, Generic, TypeVar

from msgspec import Struct, defstruct
from msgspec.structs import fields

from unseat.model import Pod
from unseat.protocol.messages import Message

T = TypeVar("T")
_FIELDS = fields(Pod)
_BLANK = Pod("", "")
_COSTLY = ("template", "owner")  # to compare with the copy that all pods share


class Column(Struct, Generic[T], omit_defaults=True):
    """Without `rows`, there is a value for each pod, or one for all."""

    values: list[T]
    rows: list[int] | None = None


_COLUMN: Any = Column
SnapshotPods: Any = defstruct(
    "SnapshotPods",
    [
        (each.name, _COLUMN[each.type]) if each.required else (each.name, _COLUMN[each.type] | None, None)
        for each in _FIELDS
    ],
    bases=(Message,),
    frozen=True,
)


def _column(values: list[T]) -> Column[T]:
    if all(map(eq, values, repeat(values[0]))):
        return Column(values[:1])
    distinct = dict(zip(map(id, values), values, strict=True))
    if len(distinct) == len(values):
        return Column(values)
    numbers = dict(zip(distinct, range(len(distinct)), strict=True))
    return Column(list(distinct.values()), list(map(numbers.__getitem__, map(id, values))))


def pack(pods: Sequence[Pod]) -> Message:
    packed: Message = SnapshotPods(*(_column(list(map(attrgetter(each.name), pods))) for each in _FIELDS))
    return packed


def _values(name: str, column: Column[Any] | None, count: int) -> Iterable[Any]:
    values = column.values if column else [getattr(_BLANK, name)]
    if name in _COSTLY:
        values = [getattr(Pod("", "", **{name: value}), name) for value in values]
    if column and column.rows is not None:
        values = list(map(values.__getitem__, column.rows))
    elif len(values) == 1:
        values = values * count
    if len(values) != count:
        raise ValueError(f"{len(values)} values of {name} for {count} pods")
    return values


def unpack(packed: Any) -> list[Pod]:
    """Raises ValueError or IndexError if the columns do not fit together."""
    count = len(packed.uid.values)
    return list(map(Pod, *(_values(each.name, getattr(packed, each.name), count) for each in _FIELDS)))

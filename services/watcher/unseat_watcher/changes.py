"""The watcher's copy of the cluster, and the changes that lead from one copy to another."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from unseat.decode import KINDS
from unseat.model import AnyObject, Node

_ABOUT_NODES = ("Sample", "NodePrice")  # each has its node's name, and goes with it


class Change(NamedTuple):
    what: Literal["added", "changed", "removed", "cordoned", "uncordoned"]
    object: AnyObject


def change(old: AnyObject | None, new: AnyObject | None) -> Change | None:
    if old is None or new is None:
        return Change("added", new) if new else Change("removed", old) if old else None
    if isinstance(old, Node) and isinstance(new, Node) and old.cordoned != new.cordoned:
        return Change("cordoned" if new.cordoned else "uncordoned", new)
    return None if old is new or old == new else Change("changed", new)


def differences(old: Mapping[str, AnyObject], new: Mapping[str, AnyObject]) -> Iterator[Change]:
    yield from (Change("removed", item) for key, item in old.items() if key not in new)
    yield from filter(None, (change(old.get(key), item) for key, item in new.items()))


class Mirror:
    def __init__(self, objects: Iterable[AnyObject] = ()) -> None:
        self.tables: dict[str, dict[str, AnyObject]] = {kind: {} for kind in (*KINDS, *_ABOUT_NODES, "NodeGroup")}
        self.listener: Callable[[Change], None] | None = None
        for item in objects:
            self.tables[type(item).__name__][item.key] = item

    def objects(self) -> list[AnyObject]:
        return [item for table in self.tables.values() for item in table.values()]

    def put(self, kind: str, item: AnyObject) -> None:
        table = self.tables[kind]
        if changed := change(table.get(item.key), item):
            table[item.key] = item
            self._tell([changed])

    def remove(self, kind: str, *keys: str) -> None:
        table = self.tables[kind]
        self._tell([Change("removed", table.pop(key)) for key in keys if key in table])
        self._drop_orphans_after(kind)

    def replace(self, kind: str, items: Iterable[AnyObject]) -> None:
        old, self.tables[kind] = self.tables[kind], {item.key: item for item in items}
        self._tell(differences(old, self.tables[kind]))
        self._drop_orphans_after(kind)

    def _drop_orphans_after(self, kind: str) -> None:
        for about in _ABOUT_NODES if kind == "Node" else ():
            nodes = self.tables["Node"]
            self.remove(about, *(key for key, item in self.tables[about].items() if item.name not in nodes))

    def since(self, earlier: "Mirror") -> list[Change]:
        return [each for kind, table in self.tables.items() for each in differences(earlier.tables[kind], table)]

    def _tell(self, changes: Iterable[Change]) -> None:
        if self.listener:
            for each in changes:
                self.listener(each)

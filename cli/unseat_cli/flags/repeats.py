"""What a repeated flag means. argparse would keep the last value, and drop the others in silence."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from collections.abc import Hashable
from typing import Any


class Parser(ArgumentParser):
    """A parser whose flags take one value, unless they name an action that collects them. So do its subcommands'."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, Once)
        self._go_switches: set[str] = set()
        self._list: Action | None = None

    def add_go_switch(self, *flags: str, default: bool = False, **options: Any) -> None:
        """It takes a value only after `=`, so that in `--force NODE` the node is not taken for one."""
        self._go_switches.update(flags)
        self.add_argument(*flags, nargs="?", const=True, default=default, metavar="=VALUE", **options)

    def add_list(self, dest: str, **options: Any) -> None:
        """Positional arguments, any number of which may stand before, between and after the flags."""
        self._list = self.add_argument(dest, nargs="*", action="extend", default=[], **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._go_switches:
            args = [f"{word}=true" if word in self._go_switches else word for word in args]
        parsed, rest = super().parse_known_args(args, namespace)
        if self._list and rest and not any(word.startswith("-") for word in rest):
            return super().parse_known_args(rest, parsed)
        return parsed, rest


def differs_from_earlier(args: Namespace, key: Hashable, value: object) -> bool:
    """Remembers the first value that is given for `key`. `args` alone cannot tell it from a default."""
    return bool(vars(args).setdefault("first_given", {}).setdefault(key, value) != value)


class Once(Action):
    """Stores a value. The same value again is harmless, and another is an error."""

    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, flag: str | None = None) -> None:
        self.refuse_another(args, self.dest, value)
        setattr(args, self.dest, value)

    def refuse_another(self, args: Namespace, key: Hashable, value: object) -> None:
        if differs_from_earlier(args, key, value):  # the values are not shown, since a URL may hold a password
            raise ArgumentError(self, "it is given twice, with different values; it takes only one")


class Pairs(Action):
    """Collects (key, value) pairs, one or a list at a time. Each key takes one value."""

    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, flag: str | None = None) -> None:
        pairs = value if isinstance(value, list) else [value]
        for key, each in pairs:
            if differs_from_earlier(args, (self.dest, key), each):
                raise ArgumentError(self, f"{key or 'it'} is given twice, with different values; it takes only one")
        setattr(args, self.dest, [*(each for each in getattr(args, self.dest) if each not in pairs), *pairs])

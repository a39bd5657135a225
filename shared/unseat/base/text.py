"""Keeps other people's text from acting on a terminal or a log."""

from unicodedata import category

# Controls, invisible formatting such as the bidi overrides, lone surrogates, and the line and paragraph separators.
_ACTIVE = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


def plain(text: str) -> str:
    """One line, with each character that would act, and not show, written as its escape."""
    if text.isprintable():
        return text
    return "".join(each.encode("unicode_escape").decode() if category(each) in _ACTIVE else each for each in text)

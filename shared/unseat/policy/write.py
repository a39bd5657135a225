"""Turns a policy back into the keys and values of its file."""

from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from msgspec import NODEFAULT

from unseat.policy.document import KIND, Document
from unseat.policy.fields import Parsed, Section
from unseat.policy.hints import keys_of


def as_mapping(document: Document) -> dict[str, Any]:
    """Reading it gives an equal document. What is at its default is left out."""
    return {"apiVersion": document.api_version, "kind": KIND} | _section(document)


def _section(section: Section) -> dict[str, Any]:
    found = {}
    for key, field in keys_of(type(section)).items():
        default = field.default if field.default_factory is NODEFAULT else field.default_factory()
        if (value := getattr(section, field.name)) != default:
            found[key] = _value(value, field.type)
    return {key: value for key, value in found.items() if (key, value) != ("args", {})}


def _value(value: Any, shape: Any) -> Any:
    origin, parts = get_origin(shape), get_args(shape)
    if origin in (Union, UnionType):
        return _value(value, parts[0])
    if origin is Annotated and isinstance(parts[1], Parsed):
        return parts[1].text(value)
    if origin is list:
        return [_value(each, parts[0]) for each in value]
    if origin is dict:
        return {key: _value(each, parts[1]) for key, each in value.items()}
    return _section(value) if isinstance(value, Section) else value

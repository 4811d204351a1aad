"""Holds the sidecar's `[config]` table against a plugin's annotations, at every depth."""

from collections import abc
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

_PLAIN_TYPES: dict[type, tuple[str, tuple[type, ...]]] = {
    float: ("a number", (int, float)),
    int: ("a whole number", (int,)),
    str: ("a string", (str,)),
    bool: ("true or false", (bool,)),
}
_LISTS = (list, tuple, set, frozenset, abc.Sequence, abc.Set, abc.Collection, abc.Iterable)
_TABLES = (dict, abc.Mapping, abc.MutableMapping)


class ConfigError(Exception):
    """A setting does not fit its annotation."""


def read_record(settings: dict[str, Any], record: Any, prefix: str = "") -> dict[str, Any]:
    """The arguments for a dataclass or a TypedDict."""
    hints = get_type_hints(record)
    if is_typeddict(record):
        known = list(hints)
        required = [key for key in known if key in record.__required_keys__]
    else:
        settable = [field for field in fields(record) if field.init]
        known = [field.name for field in settable]
        required = [field.name for field in settable if field.default is MISSING and field.default_factory is MISSING]
    for key in settings:
        if key not in known:
            raise ConfigError(f"unknown key {prefix}{key}; the keys are: {', '.join(known) or 'none'}")
    for key in required:
        if key not in settings:
            raise ConfigError(f"{prefix}{key} must be set")
    return {key: _read(value, hints[key], prefix + key) for key, value in settings.items()}


def _read(value: Any, hint: Any, name: str) -> Any:
    outer = get_origin(hint) or hint
    inner = get_args(hint)
    if outer in (Union, UnionType):
        return _read_choice(value, [choice for choice in inner if choice is not NoneType], name)
    if outer is Literal:
        _require(any(type(value) is type(case) and value == case for case in inner), name, _one_of(inner))
    elif isinstance(outer, type) and issubclass(outer, Enum):
        cases = [case.value for case in outer]
        _require(value in cases, name, _one_of(cases))
        return outer(value)
    elif outer in _PLAIN_TYPES:
        wanted, accepted = _PLAIN_TYPES[outer]
        _require(type(value) in accepted, name, wanted)
    elif outer in _LISTS:
        return _read_list(value, outer, inner, name)
    elif outer in _TABLES:
        _require(isinstance(value, dict), name, "a table")
        return {key: _read(item, inner[1] if inner else Any, f"{name}.{key}") for key, item in value.items()}
    elif is_typeddict(outer) or is_dataclass(outer):
        _require(isinstance(value, dict), name, "a table")
        return hint(**read_record(value, outer, f"{name}."))
    elif hasattr(outer, "__value__"):
        # It is an alias from a `type` statement.
        return _read(value, outer.__value__, name)
    return value


def _read_choice(value: Any, choices: list[Any], name: str) -> Any:
    problems = []
    for choice in choices:
        try:
            return _read(value, choice, name)
        except ConfigError as problem:
            problems.append(str(problem))
    raise ConfigError(", or ".join(problems))


def _read_list(value: Any, collection: Any, members: tuple[Any, ...], name: str) -> Any:
    _require(isinstance(value, list), name, "a list")
    if collection is tuple and members and members[-1] is not Ellipsis:
        _require(len(value) == len(members), name, f"a list of {len(members)}")
    else:
        members = (members[0] if members else Any,) * len(value)
    items = [_read(item, members[at], f"{name}[{at}]") for at, item in enumerate(value)]
    return collection(items) if collection in (tuple, set, frozenset) else items


def _one_of(cases: abc.Iterable[Any]) -> str:
    return f"one of {', '.join(map(str, cases))}"


def _require(holds: bool, name: str, wanted: str) -> None:
    if not holds:
        raise ConfigError(f"{name} must be {wanted}")

"""Holds a value against its WIT type before it goes to the host, since the bindings crash on a wrong one."""

import dataclasses
import functools
import importlib
import inspect
import pkgutil
import reprlib
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from types import NoneType, UnionType
from typing import Any, SupportsFloat, SupportsIndex, Union, get_args, get_origin

import wit_world.imports


def conform(value: Any, expected: Any, name: str) -> Any:
    """Returns the value in the form that the bindings take, or raises a TypeError that names the wrong part."""
    origin = get_origin(expected)
    if origin in (Union, UnionType):
        return _conform_to_choice(value, get_args(expected), name)
    if origin in (list, tuple):
        return _conform_to_collection(value, origin, get_args(expected), name)
    if isinstance(expected, type) and dataclasses.is_dataclass(expected) and isinstance(value, expected):
        parts = dataclasses.fields(expected)
        return expected(*(conform(getattr(value, part.name), part.type, f"{name}.{part.name}") for part in parts))
    if expected is float and isinstance(value, SupportsFloat):
        return float(value)
    if expected is int and isinstance(value, SupportsIndex):
        return whole_number(value.__index__(), 64, name)
    if expected is bytes and isinstance(value, bytearray | memoryview):
        return bytes(value)
    if expected is str and isinstance(value, str):
        # A name from the file system may hold lone surrogates, which are not UTF-8.
        return value.encode(errors="backslashreplace").decode()
    if not isinstance(value, expected):
        raise _mismatch(value, _describe(expected), name)
    return value


def whole_number(value: Any, bits: int, name: str) -> int:
    """An annotation does not say how wide an unsigned number is, so the caller does."""
    if not isinstance(value, int) or not 0 <= value < 2**bits:
        raise _mismatch(value, f"a whole number from 0 to {2**bits - 1}", name)
    return value


def returned(method: Callable[..., Any], value: Any, expected: Any) -> Any:
    """As `conform`, for what a plugin's method has returned. The error says where that method is."""
    try:
        return conform(value, expected, f"{method.__name__}()")
    except TypeError as error:
        raise blame(method, error) from None


def blame(method: Callable[..., Any], error: Exception) -> Exception:
    """Notes a method as the place of an error, since it has returned and so is in no traceback."""
    if code := getattr(inspect.unwrap(method), "__code__", None):
        error.add_note(f"  at {code.co_name} ({code.co_filename.rpartition('/')[2]}:{code.co_firstlineno})")
    return error


def check_host_arguments() -> None:
    """Makes each of the host's functions conform its arguments."""
    for found in pkgutil.iter_modules(wit_world.imports.__path__):
        module = importlib.import_module(f"wit_world.imports.{found.name}")
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                setattr(module, name, _with_checked_arguments(function))


def _with_checked_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(function)
    parameters = signature.parameters

    @functools.wraps(function)
    def checked(*positional: Any, **named: Any) -> Any:
        arguments = signature.bind(*positional, **named).arguments
        return function(*(conform(value, parameters[name].annotation, name) for name, value in arguments.items()))

    return checked


def _conform_to_choice(value: Any, choices: tuple[Any, ...], name: str) -> Any:
    if value is None and NoneType in choices:
        return None
    others = [choice for choice in choices if choice is not NoneType]
    for choice in others:
        if len(others) == 1 or isinstance(value, get_origin(choice) or choice):
            return conform(value, choice, name)
    raise _mismatch(value, " or ".join(map(_describe, others)), name)


def _conform_to_collection(value: Any, collection: Any, members: tuple[Any, ...], name: str) -> Any:
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise _mismatch(value, f"a {collection.__name__}", name)
    items = list(value)
    if collection is list:
        members *= len(items)
    elif len(items) != len(members):
        raise _mismatch(value, f"a tuple of {len(members)}", name)
    return collection(conform(item, members[at], f"{name}[{at}]") for at, item in enumerate(items))


def _describe(expected: Any) -> str:
    if isinstance(expected, type) and issubclass(expected, Enum):
        return f"one of {expected.__name__}'s members"
    return f"of type {expected.__name__}"


def _mismatch(value: Any, wanted: str, name: str) -> TypeError:
    return TypeError(f"{name} must be {wanted}, and is {reprlib.repr(value)}")

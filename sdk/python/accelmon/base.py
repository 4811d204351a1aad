"""What the three kinds share: the description, the start, and the way that exceptions reach the host."""

import functools
import json
import random
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar, ParamSpec, TypeVar, dataclass_transform

from componentize_py_types import Err
from wit_world.imports.types import About, Device

from .checked import check_host_arguments, conform
from .config import ConfigError, read_record

Arguments = ParamSpec("Arguments")
T = TypeVar("T")

# The index that stands for the node itself, which can have fields of its own.
NODE = 2**32 - 1

check_host_arguments()


def is_node(device: Device) -> bool:
    """Whether this is the node, which a sink that asks for its samples gets as one more device."""
    return device.index == NODE


class PluginError(Exception):
    """An expected failure. The operator sees its text with no traceback."""


class Plugin:
    """A subclass's annotated attributes are its config keys, and their values the defaults."""

    summary: ClassVar[str] = ""
    version: ClassVar[str] = "0.1.0"
    grants: ClassVar[Sequence[str]] = ()
    paths: ClassVar[Sequence[str]] = ()
    exports: ClassVar[type]

    def about(self) -> About:
        return About(
            declared(self, "version", str),
            declared(self, "summary", str),
            declared(self, "grants", list[str]),
            declared(self, "paths", list[str]),
        )


def declared(plugin: Plugin, attribute: str, expected: Any) -> Any:
    """One of the attributes that describe a plugin, as the host takes it."""
    return conform(getattr(plugin, attribute), expected, f"{type(plugin).__name__}.{attribute}")


_exported: list[type[Plugin]] = []


@dataclass_transform()
def export(plugin: type[T]) -> type[T]:
    """Makes a class the plugin, and a dataclass."""
    if not issubclass(plugin, Plugin):
        raise TypeError(f"{plugin.__name__} must be a Diagnostic, a Derivation or a Sink")
    _exported.append(dataclass(plugin))
    return plugin


def exports_of(module: ModuleType) -> Callable[[], object]:
    if len(_exported) != 1:
        raise TypeError(f"{module.__name__}.py must mark one class with @export, and marks {len(_exported)}")
    # componentize-py would make an object for each function, and they must share one.
    return functools.cache(_exported[0].exports)


def create(config: str) -> Any:
    # The interpreter was snapshotted at build time, so every instance would draw the same numbers.
    random.seed()
    try:
        settings = read_record(json.loads(config), _exported[0])
    except ConfigError as problem:
        raise PluginError(f"[config]: {problem}") from None
    return _exported[0](**settings)


def reported(call: Callable[Arguments, T]) -> Callable[Arguments, T]:
    """Turns an exception, which would end the instance, into the call's error."""

    @functools.wraps(call)
    def guarded(*positional: Arguments.args, **named: Arguments.kwargs) -> T:
        try:
            return call(*positional, **named)
        except PluginError as error:
            raise Err(conform(str(error), str, "the error")) from None
        except Exception as error:
            raise Err(conform(_explain(error), str, "the error")) from None
        finally:
            sys.stdout.flush()
            sys.stderr.flush()

    return guarded


def _explain(error: Exception) -> str:
    """The message, then the frames outside this SDK, innermost first."""
    message = error.value if isinstance(error, Err) else error
    lines = [f"{type(error).__name__}: {message}".removesuffix(": "), *getattr(error, "__notes__", [])]
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__package__") != __package__:
            lines.append(f"  at {frame.f_code.co_name} ({frame.f_code.co_filename.rpartition('/')[2]}:{line})")
    return "\n".join(lines)

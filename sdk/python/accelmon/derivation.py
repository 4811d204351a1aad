"""Fields computed from other fields."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from wit_world.exports.derivation import Description, Frame
from wit_world.imports import node_fields
from wit_world.imports.types import Field, FieldKind

from .base import Plugin, create, declared, reported
from .checked import blame, returned

__all__ = ["Derivation", "Frame", "Row", "counter", "gauge", "rows"]


def gauge(name: str, unit: str, help: str) -> Field:
    return Field(name, name, [], unit, FieldKind.GAUGE, help)


def counter(name: str, unit: str, help: str) -> Field:
    return Field(name, name, [], unit, FieldKind.COUNTER, help)


@dataclass
class Row:
    """One device's inputs in the order that they were declared, with None for those that are absent."""

    device: int
    values: list[float | None]
    times: list[float | None]
    frame: Frame


def _present(number: float) -> float | None:
    return None if math.isnan(number) else number


def rows(frame: Frame) -> Iterator[Row]:
    """A row for each of a frame's devices."""
    for position, device in enumerate(frame.devices):
        values = [_present(column.values[position]) for column in frame.inputs]
        times = [_present(column.times[position]) for column in frame.inputs]
        yield Row(device, values, times, frame)


def _derive_with(method: Callable[[Any], Any], argument: Row | Frame, count: int) -> list[float]:
    values = returned(method, method(argument), list[float | None])
    if len(values) != count:
        raise blame(method, TypeError(f"{method.__name__} must return a list of {count}, and returned {values!r}"))
    return [math.nan if value is None else value for value in values]


class _Exports:
    @reported
    def start(self, config: str) -> Description:
        plugin: Derivation = create(config)
        self.plugin = plugin
        self.outputs: list[Field] = declared(plugin, "outputs", list[Field])
        self.node_outputs: list[Field] = declared(plugin, "node_outputs", list[Field])
        for field in self.node_outputs:
            node_fields.declare(field)
        return Description(plugin.about(), declared(plugin, "inputs", list[str]), self.outputs)

    @reported
    def derive(self, frame: Frame) -> list[list[float]]:
        if self.node_outputs:
            node_fields.set(_derive_with(self.plugin.derive_node, frame, len(self.node_outputs)))
        if not self.outputs:
            return []
        derived = [_derive_with(self.plugin.derive, row, len(self.outputs)) for row in rows(frame)]
        return [[values[output] for values in derived] for output in range(len(self.outputs))]


class Derivation(Plugin):
    inputs: ClassVar[Sequence[str]] = ()
    outputs: ClassVar[Sequence[Field]] = ()
    # Fields that belong to the node, and to no device.
    node_outputs: ClassVar[Sequence[Field]] = ()
    exports = _Exports

    def derive(self, row: Row) -> Sequence[float | None]:
        """Returns a value or None for each of `outputs`, for one device."""
        raise NotImplementedError("a derivation with outputs defines derive")

    def derive_node(self, frame: Frame) -> Sequence[float | None]:
        """Returns a value or None for each of `node_outputs`. It runs once for each frame, before the rows."""
        raise NotImplementedError("a derivation with node_outputs defines derive_node")

"""Fields computed from other fields."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from wit_world.exports.derivation import Description, Frame
from wit_world.imports.types import Field, FieldKind

from .base import Plugin, create, reported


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


class _Exports:
    @reported
    def start(self, config: str) -> Description:
        self.plugin: Derivation = create(config)
        return Description(self.plugin.about(), list(self.plugin.inputs), list(self.plugin.outputs))

    @reported
    def derive(self, frame: Frame) -> list[list[float]]:
        columns: list[list[float]] = [[] for _ in self.plugin.outputs]
        for position, device in enumerate(frame.devices):
            values = [_present(column.values[position]) for column in frame.inputs]
            times = [_present(column.times[position]) for column in frame.inputs]
            derived = self.plugin.derive(Row(device, values, times, frame))
            if not isinstance(derived, Sequence) or len(derived) != len(columns):
                raise TypeError(f"derive must return a list of {len(columns)}, and returned {derived!r}")
            for column, value in zip(columns, derived, strict=True):
                column.append(math.nan if value is None else float(value))
        return columns


class Derivation(Plugin):
    inputs: ClassVar[Sequence[str]] = ()
    outputs: ClassVar[Sequence[Field]] = ()
    exports = _Exports

    def derive(self, row: Row) -> Sequence[float | None]:
        """Returns a value or None for each declared output, for one device."""
        raise NotImplementedError("a derivation defines derive")

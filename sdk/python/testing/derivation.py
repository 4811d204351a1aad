"""The fake host of a derivation."""

import math
from typing import Any

from accelmon import NODE, Field
from wit_world.exports.derivation import Column, Frame
from wit_world.imports.smi import Absence

from .host import CallFailed, CommonHost

__all__ = ["NODE", "Absence", "CallFailed", "FakeHost"]


class FakeNodeFields:
    def __init__(self) -> None:
        self.declared: list[Field] = []
        self.values: list[float] = []

    def declare(self, field: Field) -> None:
        self.declared.append(field)

    def set(self, values: list[float]) -> None:
        self.values = values


def _by_name(fields: list[Field], values: list[float]) -> dict[str, float | None]:
    return {field.name: None if math.isnan(value) else value for field, value in zip(fields, values, strict=True)}


class FakeHost(CommonHost):
    def start(self, **config: Any) -> None:
        self.node_fields = FakeNodeFields()
        super().start(**config)

    def derive(self) -> dict[int, dict[str, float | None]]:
        """Derives from the current readings. Returns each device's fields by name, and under `NODE` the node's."""
        self._ensure_started()
        devices = [device.index for device in self.smi.devices()]
        inputs = [self._column(devices, field) for field in self.description.inputs]
        columns = self._call("derive", Frame(self.daemon.time, devices, inputs))
        outputs = self.description.outputs
        derived = {device: _by_name(outputs, [column[device] for column in columns]) for device in devices}
        if self.node_fields.declared:
            derived[NODE] = _by_name(self.node_fields.declared, self.node_fields.values)
        return derived

    def _column(self, devices: list[int], field: str) -> Column:
        column = Column([], [])
        # One of the node's fields has the same value in every row.
        is_of_node = self.smi.current(NODE, field)[1] != Absence.UNSUPPORTED
        for device in devices:
            time, reading = self.smi.current(NODE if is_of_node else device, field)
            value = float(reading) if isinstance(reading, int | float) else math.nan
            column.times.append(math.nan if math.isnan(value) else time)
            column.values.append(value)
        return column

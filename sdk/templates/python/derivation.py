"""Adds a field: how full each device's memory is."""

from accelmon import export
from accelmon.derivation import Derivation, Row, gauge


@export
class MemoryFill(Derivation):
    summary = "How full each device's memory is"
    inputs = ("memory_used", "memory_total")
    outputs = (gauge("memory_fill", "ratio", "Share of device memory in use."),)

    def derive(self, row: Row) -> list[float | None]:
        used, total = row.values
        return [used / total if used is not None and total else None]

"""Gives the node a field."""

from accelmon import export
from accelmon.derivation import Derivation, Frame, gauge, rows


@export
class SummedPower(Derivation):
    summary = "The power of all devices"
    inputs = ("power",)
    node_outputs = (gauge("summed_power", "watts", "The power of all devices."),)

    def derive_node(self, frame: Frame) -> list[float | None]:
        return [sum(row.values[0] or 0 for row in rows(frame))]

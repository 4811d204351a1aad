"""The fake `smi`: devices and their readings."""

from collections import defaultdict
from collections.abc import Mapping

from accelmon import NODE, Device, Err, Field, FieldKind
from wit_world.imports.smi import Absence, Fan, Limit, Link, Process, Sample, Series, Status

from .node import FakeDaemon

Reading = float | str | Absence


class FakeSmi:
    def __init__(self, daemon: FakeDaemon) -> None:
        self._daemon = daemon
        self._devices: list[Device] = []
        self._readings: dict[tuple[int, str], list[tuple[float, Reading]]] = {}
        # Each of these is by device, and a test may change it.
        self.statuses: dict[int, Status] = {}
        self.limits_of: dict[int, list[Limit]] = defaultdict(list)
        self.fans_of: dict[int, list[Fan]] = defaultdict(list)
        self.processes_of: dict[int, list[Process]] = defaultdict(list)
        self.links_of: dict[int, list[Link]] = defaultdict(list)

    def add_device(
        self, model: str = "Fake GPU", attributes: Mapping[str, str] | None = None, **readings: Reading
    ) -> int:
        """Returns its index."""
        index = len(self._devices)
        pairs = list((attributes or {}).items())
        self._devices.append(Device(index, f"fake-{index}", "fake", model, None, None, False, pairs))
        self.statuses[index] = Status("up", "")
        self.set(index, **readings)
        return index

    def set(self, device: int, **readings: Reading) -> None:
        """Adds readings at the present time, for a device or for `NODE`. Earlier ones stay as history."""
        if device != NODE and device not in self.statuses:
            raise ValueError(f"there is no device {device}; add_device makes one")
        for field, reading in readings.items():
            self._readings.setdefault((device, field), []).append((self._daemon.time, reading))

    def current(self, device: int, field: str) -> tuple[float, Reading]:
        """The newest reading and its time."""
        return self._readings.get((device, field), [(self._daemon.time, Absence.UNSUPPORTED)])[-1]

    def devices(self) -> list[Device]:
        return list(self._devices)

    def describe_device(self, device: int) -> Device | None:
        return self._devices[device] if device < len(self._devices) else None

    def device_status(self, device: int) -> Status | None:
        return self.statuses.get(device)

    def fields(self) -> list[Field]:
        kinds = {field: FieldKind.GAUGE for _, field in self._readings}
        for (_, field), readings in self._readings.items():
            if any(isinstance(reading, str) for _, reading in readings):
                kinds[field] = FieldKind.TEXT
        return [Field(name, name, [], "", kind, "") for name, kind in kinds.items()]

    def latest(self, device: int, field: str) -> Sample:
        time, reading = self.current(device, field)
        if isinstance(reading, Absence | str):
            raise Err(reading if isinstance(reading, Absence) else Absence.UNSUPPORTED)
        return Sample(time, float(reading))

    def latest_text(self, device: int, field: str) -> str:
        _, reading = self.current(device, field)
        if not isinstance(reading, str):
            raise Err(reading if isinstance(reading, Absence) else Absence.UNSUPPORTED)
        return reading

    def history(self, device: int, field: str, seconds: float) -> Series:
        series = Series([], [])
        for time, reading in self._readings.get((device, field), []):
            if time >= self._daemon.time - seconds and isinstance(reading, int | float):
                series.times.append(time)
                series.values.append(float(reading))
        return series

    def limits(self, device: int) -> list[Limit]:
        return list(self.limits_of[device])

    def fans(self, device: int) -> list[Fan]:
        return list(self.fans_of[device])

    def processes(self, device: int) -> list[Process]:
        return list(self.processes_of[device])

    def links(self, device: int) -> list[Link]:
        return list(self.links_of[device])

"""The fake `daemon`, `log`, `state`, `events`, `incidents` and `owners`."""

from collections import Counter
from collections.abc import Callable

from wit_world.imports.daemon import ClockReadings, Metric
from wit_world.imports.events import Event, EventCount, FaultClass
from wit_world.imports.incidents import CheckMeasurement, Incident, Statuses
from wit_world.imports.log import Level
from wit_world.imports.owners import Owner

_BOOT_TIME = 1_700_000_000.0


class FakeDaemon:
    def __init__(self) -> None:
        # It stands still until a test adds to it.
        self.time = _BOOT_TIME
        self.name = "fake-node"
        self.boot = "fake-boot"
        self.own_metrics: list[Metric] = []

    def metrics(self) -> list[Metric]:
        return list(self.own_metrics)

    def hostname(self) -> str:
        return self.name

    def boot_id(self) -> str:
        return self.boot

    def read_clocks(self) -> ClockReadings:
        uptime = self.time - _BOOT_TIME
        return ClockReadings(self.time, uptime, uptime)


class FakeLog:
    def __init__(self) -> None:
        self.lines: list[tuple[Level, str]] = []

    def write(self, level: Level, message: str) -> None:
        self.lines.append((level, message))


class FakeState:
    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    def get(self, key: str) -> str | None:
        return self.values.get(key)

    def set(self, key: str, value: str) -> None:
        self.values[key] = value

    def remove(self, key: str) -> None:
        self.values.pop(key, None)


class FakeEvents:
    def __init__(self, daemon: FakeDaemon) -> None:
        self._daemon = daemon
        self.all: list[Event] = []

    def add(
        self, kind: str, device: int | None = None, code: int | None = None, fault: str = "suspect", message: str = ""
    ) -> Event:
        event = Event(len(self.all) + 1.0, self._daemon.time, device, kind, code, FaultClass[fault.upper()], message)
        self.all.append(event)
        return event

    def since(self, device: int | None, time: float) -> list[Event]:
        return [event for event in self.all if event.time > time and device in (None, event.device)]

    def counts(self) -> list[EventCount]:
        counts = Counter((event.device, event.kind, event.code, event.fault) for event in self.all)
        return [EventCount(*key, float(count)) for key, count in counts.items()]

    def kernel_log(self) -> None:
        """The fake kernel log is always being read."""


class FakeIncidents:
    def __init__(self, daemon: FakeDaemon, device_count: Callable[[], int]) -> None:
        self._daemon = daemon
        self._device_count = device_count
        self._open: list[Incident] = []
        self._last_id = 0.0
        self.measured: list[CheckMeasurement] = []
        # The changes that a sink has not taken yet, each with the time that it closed, if it did.
        self.changes: list[tuple[Incident, float | None]] = []

    def add(
        self,
        check: str,
        device: int | None = None,
        severity: str = "fail",
        reason: str = "",
        action: str | None = None,
        lasting: bool = False,
    ) -> Incident:
        self._last_id += 1
        incident = Incident(self._last_id, check, device, severity, lasting, reason, action, self._daemon.time)
        self._open.append(incident)
        self.changes.append((incident, None))
        return incident

    def close(self, incident: Incident) -> None:
        self._open.remove(incident)
        self.changes.append((incident, self._daemon.time))

    def current(self) -> list[Incident]:
        return list(self._open)

    def health(self) -> Statuses:
        node = 0
        devices = bytearray(self._device_count())
        for incident in self._open:
            status = 2 if incident.severity == "fail" else 1
            node = max(node, status)
            if incident.device is not None:
                devices[incident.device] = max(devices[incident.device], status)
        return Statuses(node, bytes(devices))

    def measurements(self) -> list[CheckMeasurement]:
        return list(self.measured)


class FakeOwners:
    def __init__(self) -> None:
        self.all: list[Owner] = []

    def add(self, device: int, **facts: str) -> None:
        self.all.append(Owner(device, list(facts.items())))

    def current(self) -> list[Owner]:
        return sorted(self.all, key=lambda owner: owner.device)

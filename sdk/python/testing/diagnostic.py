"""The fake host of a diagnostic."""

from accelmon import Err
from accelmon.diagnostic import Scope, Verdict
from wit_world.exports.diagnostic import Outcome
from wit_world.imports.health import BusDevice, DeviceOutcome, UnacknowledgedEvent
from wit_world.imports.kernel_log import Line, NewEvent
from wit_world.imports.smi import Absence

from .host import CallFailed, CommonHost
from .node import FakeDaemon, FakeEvents

__all__ = ["Absence", "CallFailed", "FakeHost", "Verdict"]


def _gravity(outcome: DeviceOutcome) -> tuple[int, bool]:
    return ["SKIP", "PASS", "ERROR", "WARN", "FAIL"].index(outcome.verdict.name), outcome.lasting


class FakeHealth:
    """It records what the plugin asks for."""

    def __init__(self, daemon: FakeDaemon, events: FakeEvents) -> None:
        self._daemon = daemon
        self._events = events
        self.every_seconds: float | None = None
        self.again_seconds: float | None = None
        # The names of the functions without arguments that were called, such as "mark_lasting".
        self.calls: list[str] = []
        self.judged: dict[int, DeviceOutcome] = {}
        # The devices of the run in progress, if it has node scope.
        self.judgeable: list[int] | None = None
        # A test may change these. The first two are times, by device.
        self.acknowledged_at: dict[int | None, float] = {}
        self.down_since: dict[int, float] = {}
        self.bus_devices: list[BusDevice] = []
        self.unreached_devices: list[str] = []

    def schedule(self, seconds: float) -> None:
        self.every_seconds = seconds

    def run_again(self, seconds: float) -> None:
        self.again_seconds = seconds

    def mark_lasting(self) -> None:
        self.calls.append("mark_lasting")

    def mark_until_tested(self) -> None:
        self.calls.append("mark_until_tested")

    def check_node_too(self) -> None:
        self.calls.append("check_node_too")

    def watch_devices(self) -> None:
        self.calls.append("watch_devices")

    def allow_either_scope(self) -> None:
        self.calls.append("allow_either_scope")

    def refresh_readings(self) -> None:
        self.calls.append("refresh_readings")

    def judge_device(self, device: int, outcome: DeviceOutcome) -> None:
        if self.judgeable is None:
            raise Err("only a run with node scope can give verdicts to single devices")
        if device not in self.judgeable:
            raise Err(f"device {device} is not one that this run was asked to test")
        self.judged[device] = max(self.judged.get(device, outcome), outcome, key=_gravity)

    def acknowledged(self, device: int | None) -> float | None:
        return self.acknowledged_at.get(device)

    def unacknowledged_events(self, device: int | None) -> list[UnacknowledgedEvent]:
        recent = self._events.since(None, self.acknowledged_at.get(device, 0.0))
        own = [event for event in recent if event.device == device]
        return [UnacknowledgedEvent(event, None, self._daemon.time - event.time) for event in own]

    def down_for(self, device: int) -> float | None:
        return self._daemon.time - self.down_since[device] if device in self.down_since else None

    def bus(self) -> list[BusDevice]:
        return list(self.bus_devices)

    def unreached(self) -> list[str]:
        return list(self.unreached_devices)


class FakeKernelLog:
    def __init__(self, daemon: FakeDaemon, events: FakeEvents) -> None:
        self._daemon = daemon
        self._events = events
        self._last_id = 0.0
        self._waiting: list[Line] = []
        self._last_read: list[Line] = []
        self._reported: list[NewEvent] = []

    def add(self, text: str, device: int | None = None) -> None:
        self._last_id += 1
        devices = [] if device is None else [device]
        self._waiting.append(Line(self._last_id, self._daemon.time, "kernel", text, None, devices, False, False))

    def read(self) -> list[Line]:
        self._last_read = list(self._waiting)
        return list(self._waiting)

    def report(self, event: NewEvent) -> None:
        if not any(line.id == event.line for line in self._last_read):
            raise Err(f"line {event.line:g} is not among those last read")
        self._reported.append(event)

    def commit(self) -> None:
        for event in self._reported:
            self._events.add(event.kind, event.device, event.code, event.fault.name, event.message)
        del self._waiting[: len(self._last_read)]
        self.forget_run()

    def forget_run(self) -> None:
        self._last_read = []
        self._reported = []


class FakeProgress:
    def __init__(self) -> None:
        self.reports: list[tuple[float, str]] = []

    def report(self, fraction: float, message: str) -> None:
        self.reports.append((fraction, message))


class FakeHost(CommonHost):
    def __init__(self) -> None:
        super().__init__()
        self.health = FakeHealth(self.daemon, self.events)
        self.kernel_log = FakeKernelLog(self.daemon, self.events)
        self.progress = FakeProgress()

    def run(self, *devices: int, level: int = 1) -> Outcome:
        """Runs the check on these devices, or else on all. With device scope, that must be one."""
        self._ensure_started()
        chosen = list(devices) or [device.index for device in self.smi.devices()]
        if self.description.scope == Scope.DEVICE and len(chosen) != 1:
            raise ValueError(f"a run with device scope has one device, and this one has {len(chosen)}")
        self.health.judged = {}
        self.health.judgeable = chosen if self.description.scope == Scope.NODE else None
        self.kernel_log.forget_run()
        outcome: Outcome = self._call("run", chosen, level)
        if outcome.verdict != Verdict.ERROR:
            self.kernel_log.commit()
        return outcome

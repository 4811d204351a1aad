"""Checks that give a verdict."""

from dataclasses import dataclass, field
from typing import ClassVar

from wit_world.exports import diagnostic as wit
from wit_world.exports.diagnostic import Measurement, Scope, Verdict
from wit_world.imports import ascend, clocks, compute, config, counters, health, kernel_log, progress

from .base import Plugin, create, declared, reported
from .checked import conform, returned, whole_number

__all__ = [
    "Diagnostic",
    "Measurement",
    "Outcome",
    "Run",
    "Scope",
    "Verdict",
    "ascend",
    "clocks",
    "compute",
    "counters",
    "health",
    "judge_device",
    "kernel_log",
]


@dataclass
class Outcome(wit.Outcome):
    action: str | None = None
    measurements: list[Measurement] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Checked here too, so that an error names the line that made the outcome.
        conform(self.verdict, Verdict, "verdict")
        conform(self.reason, str, "reason")
        conform(self.action, str | None, "action")

    def measured(self, name: str, value: float, unit: str = "") -> "Outcome":
        self.measurements.append(conform(Measurement(name, value, unit), Measurement, "measurement"))
        return self


def judge_device(device: int, outcome: Outcome, lasting: bool = False) -> None:
    """With node scope, gives one of the run's devices a verdict of its own. `lasting` is as `health.mark_lasting`."""
    plain: wit.Outcome = conform(outcome, wit.Outcome, "outcome")
    verdict = health.DeviceVerdict[plain.verdict.name]
    measurements = [health.DeviceMeasurement(taken.name, taken.value, taken.unit) for taken in plain.measurements]
    health.judge_device(device, health.DeviceOutcome(verdict, plain.reason, plain.action, measurements, lasting))


@dataclass
class Run:
    """What one run is asked to check."""

    devices: list[int]
    level: int

    @property
    def device(self) -> int:
        """The one device of a run with device scope."""
        return self.devices[0]

    @property
    def config(self) -> str | None:
        """Text that came with the request for this run."""
        return config.for_this_run()

    def progress(self, fraction: float, message: str = "") -> None:
        progress.report(float(fraction), message)


class _Exports:
    @reported
    def start(self, config: str) -> wit.Description:
        plugin: Diagnostic = create(config)
        self.plugin = plugin
        if plugin.every_seconds is not None:
            health.schedule(declared(plugin, "every_seconds", float))
        return wit.Description(
            plugin.about(),
            declared(plugin, "scope", Scope),
            whole_number(plugin.level, 8, "level"),
            declared(plugin, "expected_seconds", float),
        )

    @reported
    def run(self, devices: list[int], level: int) -> wit.Outcome:
        outcome: wit.Outcome = returned(self.plugin.run, self.plugin.run(Run(devices, level)), wit.Outcome)
        return outcome


class Diagnostic(Plugin):
    scope: ClassVar[Scope] = Scope.DEVICE
    level: ClassVar[int] = 1
    expected_seconds: ClassVar[float] = 0.0
    # Makes it a health check, which the host runs this often.
    every_seconds: ClassVar[float | None] = None
    exports = _Exports

    def run(self, run: Run) -> Outcome:
        """An exception counts as the verdict `error`."""
        raise NotImplementedError("a diagnostic defines run")

"""Fails a device that is hotter than a limit."""

from accelmon import export, smi
from accelmon.diagnostic import Diagnostic, Outcome, Run, Verdict


@export
class Temperature(Diagnostic):
    summary = "The device is not too hot"
    limit: float = 90.0

    def run(self, run: Run) -> Outcome:
        # Some devices have only the second sensor.
        for sensor in ("temperature_edge", "temperature_junction"):
            if (degrees := smi.read(run.device, sensor)) is not None:
                verdict = Verdict.FAIL if degrees > self.limit else Verdict.PASS
                reason = f"{degrees:g} C, limit {self.limit:g} C"
                return Outcome(verdict, reason).measured("temperature", degrees, "celsius")
        return Outcome(Verdict.SKIP, "the device has no temperature sensor")

"""Fails the node if an InfiniBand port is not active, and warns if one has trained below its rate."""

from dataclasses import field
from pathlib import Path

from accelmon import export
from accelmon.diagnostic import Diagnostic, Outcome, Run, Scope, Verdict

ADAPTERS = Path("/sys/class/infiniband")


@export
class InfiniBand(Diagnostic):
    summary = "Every InfiniBand port is active"
    scope = Scope.NODE
    every_seconds = 30
    paths = (str(ADAPTERS),)
    ignore: list[str] = field(default_factory=list)
    min_gigabits: float = 0.0

    def run(self, run: Run) -> Outcome:
        adapters = sorted(ADAPTERS.iterdir()) if ADAPTERS.is_dir() else []
        ports = {f"{adapter.name}/{port.name}": port for adapter in adapters for port in (adapter / "ports").iterdir()}
        ports = {name: port for name, port in ports.items() if name not in self.ignore}
        if not ports:
            return Outcome(Verdict.SKIP, "there is no InfiniBand port to check")
        down = []
        slow = []
        for name, port in ports.items():
            # The files read like "4: ACTIVE" and "200 Gb/sec (4X HDR)".
            if (state := (port / "state").read_text().split()[-1]) != "ACTIVE":
                down.append(f"{name} is {state}")
            elif (rate := float((port / "rate").read_text().split()[0])) < self.min_gigabits:
                slow.append(f"{name} runs at {rate:g} Gb/s")
        if down or slow:
            verdict = Verdict.FAIL if down else Verdict.WARN
            return Outcome(verdict, "; ".join(down + slow), "check the cable, the switch and the subnet manager")
        return Outcome(Verdict.PASS, f"active ports: {len(ports)}")

"""Uses each interface of a diagnostic's world, and says what it got."""

from accelmon import Err, commands, daemon, endpoints, events, export, files, incidents, log, owners, state
from accelmon.diagnostic import (
    Diagnostic,
    Outcome,
    Run,
    Scope,
    Verdict,
    ascend,
    clocks,
    compute,
    counters,
    health,
    judge_device,
    kernel_log,
)


def use_hardware() -> str:
    clocks.set_mode(0, clocks.Mode.QUERY)
    with counters.open(0) as profiler, compute.open(1) as session:
        found = f"counters {profiler.describe().provider}; compute {session.describe().runtime}"
    try:
        return ascend.Runtime.open(2).api()
    except Err as fault:
        return f"{found}; ascend {fault.value.message}"


@export
class Everything(Diagnostic):
    summary = "Uses every interface"
    scope = Scope.NODE
    every_seconds = 1

    def run(self, run: Run) -> Outcome:
        if run.level == 2:
            return Outcome(Verdict.PASS, use_hardware())
        run.progress(0.5, "half")
        health.refresh_readings()
        for line in kernel_log.read():
            kernel_log.report(
                kernel_log.NewEvent(line.id, None, "nic", None, events.FaultClass.NOTICE, line.text, None, False)
            )
        judge_device(1, Outcome(Verdict.WARN, "the odd one").measured("gap", 7, "watts"))
        state.set("host", daemon.hostname())
        counts = f"{len(events.counts())} kinds, {len(incidents.current())} open, {len(owners.current())} owners"
        log.write(log.Level.INFO, f"{state.get('host')} has {counts}")

        file = f"{files.entries('/sys/site')[0]} {files.read('/sys/site/rack').decode()}"
        command = commands.run("shout", b"quiet").stdout.decode()
        status = endpoints.send("bmc", endpoints.Request("POST", "/power", "text/plain", b"on")).status
        return Outcome(Verdict.PASS, f"file {file}; command {command}; endpoint {status}")

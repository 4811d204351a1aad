"""Writes a pattern to the device, and checks it."""

from accelmon import export
from accelmon.diagnostic import Diagnostic, Outcome, Run, Verdict, compute


@export
class Check(Diagnostic):
    summary = "A pattern verifies"

    def run(self, run: Run) -> Outcome:
        with compute.open(run.device) as session:
            span = compute.Span(session.allocate(compute.Place.DEVICE, 65536), 0, 65536)
            pattern = compute.Pattern(compute.PatternKind.ADDRESS, 0, 0, False)
            session.write_pattern(span, pattern)
            wrong = session.check_pattern(span, pattern, False).wrong_words
        return Outcome(Verdict.FAIL if wrong else Verdict.PASS, f"{wrong} wrong words")

"""A sink that prints, and then misbehaves as its config says."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import field
from datetime import datetime

from accelmon import export, state
from accelmon.sink import Sample, Sink

hoard: list[bytearray] = []


def divide(by: int) -> float:
    return 1 / by


def use_late_imports() -> str:
    """Each of these imports a module that nothing has imported before."""
    import xml.etree.ElementTree

    letter = Counter("abb").most_common(1)[0][0]
    year = datetime.strptime("2031-02-03", "%Y-%m-%d").year
    euro = b"\x80".decode("cp1252")
    return f"{letter} {year} {euro} {xml.etree.ElementTree.fromstring('<gpu/>').tag}"


@export
class Faulty(Sink):
    fault: str = ""
    mebibytes: int = 0
    allowed: dict[str, list[str]] = field(default_factory=dict)

    def encode(self, samples: Iterator[Sample]) -> str:
        print("about to encode", end="")
        hoard.append(bytearray(self.mebibytes << 20))
        if self.fault == "crash":
            divide(0)
        if self.fault == "late imports":
            return use_late_imports()
        if self.fault == "wrong result":
            return 42  # type: ignore[return-value]
        if self.fault == "wrong argument":
            state.set("key", 42)  # type: ignore[arg-type]
        return str(random.random() if self.fault == "random" else next(samples).field.name)

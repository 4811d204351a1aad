"""A sink that prints, and then misbehaves as its config says."""

import random
from collections.abc import Iterator

from accelmon import export
from accelmon.sink import Sample, Sink

hoard: list[bytearray] = []


def divide(by: int) -> float:
    return 1 / by


@export
class Faulty(Sink):
    fault: str = ""
    mebibytes: int = 0

    def encode(self, samples: Iterator[Sample]) -> str:
        print("about to encode", end="")
        hoard.append(bytearray(self.mebibytes << 20))
        if self.fault == "crash":
            divide(0)
        return str(random.random() if self.fault == "random" else next(samples).field.name)

"""Encodes each sample as a line of JSON."""

import json
from collections.abc import Iterator

from accelmon import export
from accelmon.sink import Sample, Sink


@export
class JsonLines(Sink):
    summary = "A line of JSON for each sample"
    content_type = "application/x-ndjson"

    def encode(self, samples: Iterator[Sample]) -> str:
        return "".join(
            json.dumps({"time": time, "device": device.index, "field": field.name, "value": value}) + "\n"
            for device, field, time, value in samples
        )

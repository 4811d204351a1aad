"""Encodes each sample as a line of JSON. The node's own samples have a device of null."""

import json
from collections.abc import Iterator

from accelmon import export, is_node
from accelmon.sink import Sample, Sink


@export
class JsonLines(Sink):
    summary = "A line of JSON for each sample"
    content_type = "application/x-ndjson"
    node_samples = True

    def encode(self, samples: Iterator[Sample]) -> str:
        lines = []
        for device, field, time, value in samples:
            index = None if is_node(device) else device.index
            lines.append(json.dumps({"time": time, "device": index, "field": field.name, "value": value}) + "\n")
        return "".join(lines)

"""decode.py FORMAT FILE: prints a sink's output as JSON, read by that format's own decoder."""

import csv
import json
import sys
from pathlib import Path


def strictly(message, path):
    """A field under a wrong number or type would be kept as unknown, and otherwise go unnoticed."""
    size = message.ParseFromString(path.read_bytes()) and message.ByteSize()
    message.DiscardUnknownFields()
    assert message.ByteSize() == size
    return message


def attributes(*holders):
    return {pair.key: pair.value.string_value for holder in holders for pair in holder.attributes}


def metrics(path):
    from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

    (node,) = strictly(ExportMetricsServiceRequest(), path).resource_metrics
    points = []
    for metric in node.scope_metrics[0].metrics:
        kind = metric.WhichOneof("data")
        instrument = "gauge" if kind == "gauge" else "counter" if metric.sum.is_monotonic else "updown"
        for point in getattr(metric, kind).data_points:
            assert point.HasField("as_double") and point.time_unix_nano > 1e18
            own = {"name": metric.name, "unit": metric.unit, "instrument": instrument, "value": point.as_double}
            points.append(own | attributes(node.resource, point))
    return points


def logs(path):
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

    (node,) = strictly(ExportLogsServiceRequest(), path).resource_logs
    return [{"severity": record.severity_text} | attributes(record) for record in node.scope_logs[0].log_records]


def pftrace(path):
    from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as perfetto

    tracks = {}
    by_id = {}
    clocks = []
    for packet in strictly(perfetto.Trace(), path).packet:
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            by_id[track.uuid] = tracks.setdefault(track.name, {"unit": track.counter.unit_name, "samples": []})
        elif packet.HasField("track_event"):
            event = packet.track_event
            assert event.type == perfetto.TrackEvent.TYPE_COUNTER and event.HasField("double_counter_value")
            by_id[event.track_uuid]["samples"].append([packet.timestamp / 1e9, event.double_counter_value])
        else:
            names = [perfetto.BuiltinClock.Name(clock.clock_id) for clock in packet.clock_snapshot.clocks]
            clocks = [name.removeprefix("BUILTIN_CLOCK_") for name in names]
    return {"tracks": tracks, "clocks": clocks}


DECODERS = {
    "metrics": metrics,
    "logs": logs,
    "pftrace": pftrace,
    "csv": lambda path: list(csv.DictReader(path.open(newline=""), strict=True)),
    "jsonl": lambda path: [json.loads(line) for line in path.open()],
}
json.dump(DECODERS[sys.argv[1]](Path(sys.argv[2])), sys.stdout)

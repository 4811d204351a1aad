"""The fake host of a sink."""

import json
from typing import Any

from accelmon import NODE, Device, Field
from wit_world.exports.sink import Batch, Layout
from wit_world.imports.delivery import IncidentChange, JobReport, News
from wit_world.imports.smi import Absence

from .host import CallFailed, CommonHost

__all__ = ["NODE", "Absence", "CallFailed", "FakeHost"]


class FakeDelivery:
    """Its news is the events, changes of incidents and jobs that a test has added since it was last taken."""

    def __init__(self, host: CommonHost) -> None:
        self._host = host
        self._events_taken = 0
        self._jobs: list[JobReport] = []
        # The names of the functions without arguments that were called, such as "push_only".
        self.calls: list[str] = []
        self.path: str | None = None
        # The path and the bytes of each further request.
        self.also_sent: list[tuple[str, bytes]] = []

    def add_job(self, id: str, report: Any) -> None:
        self._jobs.append(JobReport(id, self._host.daemon.time, json.dumps(report)))

    def push_only(self) -> None:
        self.calls.append("push_only")

    def no_samples(self) -> None:
        self.calls.append("no_samples")

    def node_samples(self) -> None:
        self.calls.append("node_samples")

    def main_path(self, path: str) -> None:
        self.path = path

    def send_also(self, path: str, contents: bytes) -> None:
        self.also_sent.append((path, contents))

    def take_news(self) -> News:
        changes = []
        for incident, closed in self._host.incidents.changes:
            changes.append(IncidentChange(incident, closed, None if closed is None else incident.severity))
        news = News(self._host.events.all[self._events_taken :], changes, self._jobs)
        self._events_taken = len(self._host.events.all)
        self._host.incidents.changes = []
        self._jobs = []
        return news


class FakeHost(CommonHost):
    def __init__(self) -> None:
        super().__init__()
        self.delivery = FakeDelivery(self)

    def begin(self) -> bytes:
        return bytes(self._call("begin"))

    def encode(self) -> bytes:
        """Encodes a batch of the current readings."""
        self._ensure_started()
        return bytes(self._call("encode", self._batch()))

    def end(self) -> bytes:
        return bytes(self._call("end"))

    def _batch(self) -> Batch:
        devices = self.smi.devices()
        has_node_fields = any(
            self.smi.current(NODE, field.name)[1] != Absence.UNSUPPORTED for field in self.smi.fields()
        )
        if has_node_fields and "node_samples" in self.delivery.calls:
            devices.append(Device(NODE, self.daemon.name, "", "", None, None, False, []))
        fields = self._wanted_fields()
        batch = Batch(Layout(devices, fields), [], [], [], [], [])
        for field_position, field in enumerate(fields):
            for device_position, device in enumerate(devices):
                time, reading = self.smi.current(device.index, field.name)
                if isinstance(reading, Absence):
                    continue
                if isinstance(reading, str):
                    batch.texts.append(reading)
                    reading = len(batch.texts) - 1
                batch.devices.append(device_position)
                batch.fields.append(field_position)
                batch.times.append(time)
                batch.values.append(float(reading))
        return batch

    def _wanted_fields(self) -> list[Field]:
        if "no_samples" in self.delivery.calls:
            return []
        wanted = [name.removesuffix("?") for name in self.description.fields]
        return [field for field in self.smi.fields() if not wanted or field.name in wanted]

"""Export formats."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from wit_world.exports.sink import Batch, Description, Layout
from wit_world.imports.types import Device, Field, FieldKind

from .base import Plugin, create, reported


class Sample(NamedTuple):
    device: Device
    field: Field
    time: float
    value: float | str


def _samples(layout: Layout, batch: Batch) -> Iterator[Sample]:
    for device, position, time, value in zip(batch.devices, batch.fields, batch.times, batch.values, strict=True):
        field = layout.fields[position]
        shown = batch.texts[int(value)] if field.kind == FieldKind.TEXT else value
        yield Sample(layout.devices[device], field, time, shown)


def _as_bytes(output: str | bytes) -> bytes:
    if not isinstance(output, str | bytes | bytearray):
        raise TypeError(f"a sink must return str or bytes, and returned {type(output).__name__}")
    return output.encode() if isinstance(output, str) else bytes(output)


class _Exports:
    @reported
    def start(self, config: str) -> Description:
        plugin: Sink = create(config)
        self.plugin = plugin
        self.layout = Layout([], [])
        headers = list(plugin.headers)
        statuses = list(plugin.final_statuses)
        return Description(plugin.about(), plugin.content_type, headers, statuses, list(plugin.fields))

    @reported
    def begin(self) -> bytes:
        return _as_bytes(self.plugin.begin())

    @reported
    def encode(self, batch: Batch) -> bytes:
        self.layout = batch.layout or self.layout
        return _as_bytes(self.plugin.encode(_samples(self.layout, batch)))

    @reported
    def end(self) -> bytes:
        return _as_bytes(self.plugin.end())


class Sink(Plugin):
    content_type: ClassVar[str] = "text/plain; charset=utf-8"
    headers: ClassVar[Sequence[tuple[str, str]]] = ()
    final_statuses: ClassVar[Sequence[int]] = ()
    fields: ClassVar[Sequence[str]] = ()
    exports = _Exports

    def begin(self) -> str | bytes:
        """What opens a file."""
        return b""

    def encode(self, samples: Iterator[Sample]) -> str | bytes:
        raise NotImplementedError("a sink defines encode")

    def end(self) -> str | bytes:
        """What closes a file."""
        return b""

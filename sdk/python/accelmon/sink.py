"""Export formats."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from wit_world.exports.sink import Batch, Description, Layout
from wit_world.imports import delivery
from wit_world.imports.types import Device, Field, FieldKind

from .base import Plugin, create, declared, reported
from .checked import blame, whole_number

__all__ = ["Sample", "Sink", "delivery"]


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


def _bytes_from(method: Callable[..., Any], *arguments: Any) -> bytes:
    output = method(*arguments)
    if not isinstance(output, str | bytes | bytearray):
        problem = f"{method.__name__} must return str or bytes, and returned {type(output).__name__}"
        raise blame(method, TypeError(problem))
    return output.encode() if isinstance(output, str) else bytes(output)


class _Exports:
    @reported
    def start(self, config: str) -> Description:
        plugin: Sink = create(config)
        self.plugin = plugin
        self.layout = Layout([], [])
        if declared(plugin, "node_samples", bool):
            delivery.node_samples()
        statuses = declared(plugin, "final_statuses", list[int])
        return Description(
            plugin.about(),
            declared(plugin, "content_type", str),
            declared(plugin, "headers", list[tuple[str, str]]),
            [whole_number(status, 16, "each of final_statuses") for status in statuses],
            declared(plugin, "fields", list[str]),
        )

    @reported
    def begin(self) -> bytes:
        return _bytes_from(self.plugin.begin)

    @reported
    def encode(self, batch: Batch) -> bytes:
        self.layout = batch.layout or self.layout
        return _bytes_from(self.plugin.encode, _samples(self.layout, batch))

    @reported
    def end(self) -> bytes:
        return _bytes_from(self.plugin.end)


class Sink(Plugin):
    content_type: ClassVar[str] = "text/plain; charset=utf-8"
    headers: ClassVar[Sequence[tuple[str, str]]] = ()
    final_statuses: ClassVar[Sequence[int]] = ()
    fields: ClassVar[Sequence[str]] = ()
    # Adds the node's own samples, whose device `is_node` tells from the others.
    node_samples: ClassVar[bool] = False
    exports = _Exports

    def begin(self) -> str | bytes:
        """What opens a file."""
        return b""

    def encode(self, samples: Iterator[Sample]) -> str | bytes:
        raise NotImplementedError("a sink defines encode")

    def end(self) -> str | bytes:
        """What closes a file."""
        return b""

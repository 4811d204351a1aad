"""Pushes the node's samples, and sends the news apart."""

from collections.abc import Iterator

from accelmon import export, is_node
from accelmon.sink import Sample, Sink, delivery


@export
class News(Sink):
    summary = "Uses delivery"

    def __post_init__(self) -> None:
        delivery.push_only()
        delivery.node_samples()
        delivery.main_path("/samples")

    def encode(self, samples: Iterator[Sample]) -> str:
        news = delivery.take_news()
        lines = [f"incident {change.incident.reason}\n" for change in news.incidents]
        lines += [f"event {event.message}\n" for event in news.events]
        if lines:
            delivery.send_also("/news", "".join(lines).encode())
        return "".join(f"node {sample.field.name}\n" for sample in samples if is_node(sample.device))

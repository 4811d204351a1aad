"""Adds a field: the share of look-ups that the L2 cache answers, from its raw counters."""

from accelmon import export
from accelmon.derivation import Derivation, Row, gauge


@export
class CacheHitRate(Derivation):
    summary = "The L2 cache's hit rate"
    inputs = ("counted_cache_hits", "counted_cache_misses")
    outputs = (gauge("cache_hits", "ratio", "Share of look-ups that the L2 cache answered."),)

    def derive(self, row: Row) -> list[float | None]:
        hits, misses = row.values
        # An idle cache has no hit rate, and 0 would look like a very bad one.
        if hits is None or misses is None or hits + misses == 0:
            return [None]
        return [hits / (hits + misses)]

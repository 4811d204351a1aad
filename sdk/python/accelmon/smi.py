"""Devices and their readings. `latest`, `latest_text` and `processes` raise `Err` with an `Absence` as its value."""

from componentize_py_types import Err

# This comes first, since it makes the host's functions check their arguments.
from .base import PluginError

# isort: split
from wit_world.imports.smi import *  # noqa: F403
from wit_world.imports.smi import Absence, latest


def read(device: int, field: str) -> float | None:
    """The current value, or None if the device has no such reading. Any other absence raises `PluginError`."""
    try:
        return latest(device, field).value
    except Err as absent:
        if absent.value == Absence.UNSUPPORTED:
            return None
        raise PluginError(f"{field} cannot be read ({absent.value.name.lower()})") from None

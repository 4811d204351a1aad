"""Write an accelmon plugin: subclass `Diagnostic`, `Derivation` or `Sink`, and mark the class with `@export`."""

from wit_world.imports import daemon, events, incidents, log, owners, state
from wit_world.imports.types import Device, Field, FieldKind

from . import smi
from .base import PluginError, export

__all__ = [
    "Device",
    "Field",
    "FieldKind",
    "PluginError",
    "daemon",
    "events",
    "export",
    "incidents",
    "log",
    "owners",
    "smi",
    "state",
]

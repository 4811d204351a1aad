"""Write an accelmon plugin: subclass `Diagnostic`, `Derivation` or `Sink`, and mark the class with `@export`.

One of the host's functions that fails raises `Err`, with the cause as its `value`.
"""

from componentize_py_types import Err
from wit_world.imports import commands, daemon, endpoints, events, files, incidents, log, owners, state
from wit_world.imports.types import Device, Field, FieldKind

from . import smi
from .base import NODE, PluginError, export, is_node

__all__ = [
    "NODE",
    "Device",
    "Err",
    "Field",
    "FieldKind",
    "PluginError",
    "commands",
    "daemon",
    "endpoints",
    "events",
    "export",
    "files",
    "incidents",
    "is_node",
    "log",
    "owners",
    "smi",
    "state",
]

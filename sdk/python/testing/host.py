"""What the fake hosts of the three kinds share."""

import importlib
import json
from collections.abc import Callable
from typing import Any

from accelmon import Err
from accelmon.base import exports_of

from .bindings import answer_from
from .node import FakeDaemon, FakeEvents, FakeIncidents, FakeLog, FakeOwners, FakeState
from .reach import FakeCommands, FakeEndpoints, FakeFiles
from .readings import FakeSmi


class CallFailed(Exception):
    """The plugin failed. The message is what the operator would see."""


class FakeConfig:
    def __init__(self) -> None:
        # The text that comes with the request for a diagnostic's run.
        self.run_text: str | None = None

    def for_this_run(self) -> str | None:
        return self.run_text


class CommonHost:
    """An empty node. It has an attribute for each of the host's interfaces, and takes any earlier host's place."""

    def __init__(self) -> None:
        self.daemon = FakeDaemon()
        self.smi = FakeSmi(self.daemon)
        self.events = FakeEvents(self.daemon)
        self.incidents = FakeIncidents(self.daemon, lambda: len(self.smi.devices()))
        self.owners = FakeOwners()
        self.log = FakeLog()
        self.state = FakeState()
        self.config = FakeConfig()
        self.files = FakeFiles()
        self.commands = FakeCommands()
        self.endpoints = FakeEndpoints()
        self.description: Any = None
        self._instance: Any = None
        answer_from(self)

    def start(self, **config: Any) -> None:
        """Starts a new instance of `plugin.py` with this `[config]` table. Without it, the first call does."""
        # A real instance makes one such object and keeps it, so its class is what gives a new one.
        instance: Any = type(exports_of(importlib.import_module("plugin"))())()
        self.description = _unwrapped(instance.start, json.dumps(config))
        self._instance = instance

    def _ensure_started(self) -> None:
        if self._instance is None:
            self.start()

    def _call(self, function: str, *arguments: Any) -> Any:
        self._ensure_started()
        return _unwrapped(getattr(self._instance, function), *arguments)


def _unwrapped(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Err as error:
        message = error.value
    raise CallFailed(message)

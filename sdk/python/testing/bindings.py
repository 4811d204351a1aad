"""Generates the bindings that a build would, and sends their functions to the newest fake host."""

import atexit
import functools
import importlib
import inspect
import os
import pkgutil
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

_SDK = Path(__file__).resolve().parent.parent
_PROJECT = _SDK.parent

_host: object = None


def answer_from(host: object) -> None:
    """Has the host's attribute with an interface's name, such as `smi`, answer that interface's functions."""
    global _host
    _host = host


def provide_bindings() -> None:
    folder = tempfile.mkdtemp(prefix="accelmon-bindings-")
    atexit.register(shutil.rmtree, folder)
    _generate(folder)
    sys.path += [str(_PROJECT), str(_SDK), folder]
    for found in pkgutil.iter_modules(importlib.import_module("wit_world.imports").__path__):
        module = importlib.import_module(f"wit_world.imports.{found.name}")
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                setattr(module, name, _redirected(found.name, function))


def _generate(folder: str) -> None:
    search_path = os.pathsep.join([str(_PROJECT / ".venv/bin"), os.environ.get("PATH", "")])
    tool = shutil.which("componentize-py", path=search_path)
    if tool is None:
        raise ImportError("the fake host needs componentize-py; `accelmon plugin build` says how to install it")
    kind = tomllib.loads((_PROJECT / "accelmon-project.toml").read_text())["kind"]
    subprocess.run([tool, "--quiet", "-d", _SDK / "wit", "-w", f"{kind}-plugin", "bindings", folder], check=True)


def _redirected(interface: str, function: Callable[..., Any]) -> Callable[..., Any]:
    name = f"{interface}.{function.__name__}"

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if _host is None:
            raise RuntimeError(f"{name} is called with no host; top-level code has none, and a test makes a FakeHost")
        answer = getattr(getattr(_host, interface, None), function.__name__, None)
        if answer is None:
            raise NotImplementedError(f"the fake host has no {name}; try this with `accelmon plugin test`")
        return answer(*arguments)

    return call

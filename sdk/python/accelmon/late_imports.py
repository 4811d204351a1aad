"""Lets a plugin import the standard library while it runs.

The library's files exist only while a plugin is built, and its own functions import from it too: `datetime.strptime`
needs `_strptime`, and each text encoding is a module. So the snapshot keeps their source, compressed.
"""

import json
import sys
import zlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

# These need a screen, processes or an installation, so they could not work and would only take memory.
_LEFT_OUT = {
    "__pycache__",
    "_pyrepl",
    "curses",
    "ensurepip",
    "idlelib",
    "lib-dynload",
    "pydoc_data",
    "site-packages",
    "test",
    "tkinter",
    "turtle.py",
    "turtledemo",
    "venv",
}


class _KeptLibrary:
    """Both the finder and the loader of the kept modules."""

    def __init__(self, root: Path) -> None:
        self.sources: dict[str, bytes] = {}
        self.keep(root, "")

    def keep(self, folder: Path, prefix: str) -> None:
        for path in folder.iterdir():
            if path.name in _LEFT_OUT:
                continue
            if path.is_dir():
                self.keep(path, f"{prefix}{path.name}/")
            elif path.suffix == ".py":
                self.sources[prefix + path.name] = zlib.compress(path.read_bytes())

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        for file, is_package in ((f"{stem}/__init__.py", True), (f"{stem}.py", False)):
            if file in self.sources:
                spec = ModuleSpec(name, self, origin=file, is_package=is_package)  # type: ignore[arg-type]
                spec.has_location = True
                return spec
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """None asks for an ordinary module."""

    def exec_module(self, module: ModuleType) -> None:
        file = str(module.__file__)
        exec(compile(zlib.decompress(self.sources[file]), file, "exec", dont_inherit=True), vars(module))


def keep_standard_library() -> None:
    library = Path(json.__file__).parent.parent
    sys.meta_path.append(_KeptLibrary(library))

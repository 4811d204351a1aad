"""The fake `files`, `commands` and `endpoints`. Nothing here opens a file, starts a program or makes a request."""

from pathlib import PurePosixPath

from accelmon import Err
from wit_world.imports.commands import Output
from wit_world.imports.endpoints import Request, Response


def _as_bytes(contents: str | bytes) -> bytes:
    return contents.encode() if isinstance(contents, str) else contents


class FakeFiles:
    def __init__(self) -> None:
        self._files: dict[PurePosixPath, bytes] = {}

    def add(self, path: str, contents: str | bytes) -> None:
        self._files[PurePosixPath(path)] = _as_bytes(contents)

    def read(self, path: str) -> bytes:
        if PurePosixPath(path) not in self._files:
            raise Err(f"cannot read {path}: there is no such file")
        return self._files[PurePosixPath(path)]

    def entries(self, path: str) -> list[str]:
        names = {file.relative_to(path).parts[0] for file in self._files if PurePosixPath(path) in file.parents}
        if not names:
            raise Err(f"cannot read {path}: there is no such folder")
        return sorted(names)


class FakeCommands:
    def __init__(self) -> None:
        self._outputs: dict[str, Output] = {}
        # Each run's name and input.
        self.runs: list[tuple[str, bytes]] = []

    def add(self, name: str, stdout: str | bytes = b"", stderr: str | bytes = b"", exit_code: int = 0) -> None:
        self._outputs[name] = Output(exit_code, _as_bytes(stdout), _as_bytes(stderr), False)

    def names(self) -> list[str]:
        return sorted(self._outputs)

    def run(self, name: str, input: bytes) -> Output:
        if name not in self._outputs:
            raise Err(f"there is no command {name}")
        self.runs.append((name, input))
        return self._outputs[name]


class FakeEndpoints:
    def __init__(self) -> None:
        self._responses: dict[str, dict[str, Response]] = {}
        # Each request, with its endpoint's name.
        self.requests: list[tuple[str, Request]] = []

    def add(
        self, name: str, path: str, body: str | bytes = b"", status: int = 200, content_type: str = "application/json"
    ) -> None:
        """Any other path of that endpoint gets a 404."""
        self._responses.setdefault(name, {})[path] = Response(status, content_type, _as_bytes(body))

    def names(self) -> list[str]:
        return sorted(self._responses)

    def send(self, name: str, request: Request) -> Response:
        if name not in self._responses:
            raise Err(f"there is no endpoint {name}")
        self.requests.append((name, request))
        return self._responses[name].get(request.path, Response(404, "", b""))

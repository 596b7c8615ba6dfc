"""Starts the C++ engine, which generates and judges, as a child process."""

import contextlib
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import _wire

ENGINE = "gradgate-python-engine"

ARGUMENT_NAMES = {
    "attr": "attributes",
    "dtype": "dtypes",
}  # Where the command's option has another.


def library_directory() -> Path:
    # Not resolved, since a build tree reaches the package through a link.
    package = Path(os.path.abspath(__file__)).parent
    for folder in (package / "_runtime" / "lib" / "gradgate", package.parents[1]):
        if (folder / ENGINE).exists():
            return folder
    raise RuntimeError(f"{package} has no engine beside it; install gradgate with pip")


class Engine:
    def __init__(self, pid: int, channel: _wire.Channel) -> None:
        self.pid = pid
        self.send = channel.send
        self._channel = channel

    def receive(self) -> tuple[str, _wire.Reader]:
        """Its next request. Raises ValueError for input that it refuses."""
        reader = self._channel.receive()
        if (request := reader.read("request")) != "error":
            return request, reader
        error = reader.read("error")
        if error.kind == "no_case":
            raise ValueError(f"the shapes, attributes and signature fit no case of {error.text}")
        argument = ARGUMENT_NAMES.get(error.option_name, error.option_name)
        raise ValueError(f"{argument}: {error.text}" if argument else error.text)


@contextlib.contextmanager
def started(conversation: str, inherited: Sequence[int] = ()) -> Iterator[Engine]:
    ours, its = socket.socketpair()
    ours.settimeout(None)  # Whatever default the caller has set.
    its.settimeout(None)
    with ours, tempfile.TemporaryFile() as errors:
        with its:
            process = subprocess.Popen(
                [library_directory() / ENGINE, conversation, str(its.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                pass_fds=[its.fileno(), *inherited],
            )
        try:
            yield Engine(process.pid, _wire.Channel(ours.fileno(), ours.fileno()))
        except (EOFError, BrokenPipeError):
            code = process.wait()
            errors.seek(0)
            printed = errors.read().decode(errors="replace")[-2000:]
            raise RuntimeError(f"gradgate's engine ended with status {code}: {printed}") from None
        finally:
            process.kill()
            process.wait()


def write_file(
    kind: str, out: str | os.PathLike[str], items: Sequence[str], labels: Sequence[str] = ()
) -> int:
    """Has the engine write a "report" or a "workload", and gives the number of items in it."""
    with started(kind) as engine:
        engine.send("task", {"out": os.fsdecode(out), "items": items, "labels": labels})
        return int(engine.receive()[1].read("result"))

"""Starts the C++ engine, which generates and judges, as a child process."""

import contextlib
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from . import _wire

ENGINE = "gradgate-python-engine"
ERROR_PREFIX = "gradgate: error: "


def library_directory() -> Path:
    # Not resolved, since a build tree reaches the package through a link.
    package = Path(os.path.abspath(__file__)).parent
    for folder in (package / "_runtime" / "lib" / "gradgate", package.parents[1]):
        if (folder / ENGINE).exists():
            return folder
    raise RuntimeError(f"{package} has no engine beside it; install gradgate with pip")


class Engine:
    def __init__(
        self, process: "subprocess.Popen[bytes]", channel: _wire.Channel, errors: IO[bytes]
    ) -> None:
        self.process = process
        self.channel = channel
        self._errors = errors

    def failure(self) -> Exception:
        """Why it ended before its work was done."""
        code = self.process.wait()
        self._errors.seek(0)
        printed = self._errors.read().decode(errors="replace")
        if ERROR_PREFIX in printed:
            reason = printed.partition(ERROR_PREFIX)[2].strip()
            # The engine names the program's options, and the caller knows them as arguments.
            reason = reason.replace("--attr fits no", "shape, attributes and the signature fit no")
            return ValueError(re.sub(r"^--(attr\b)?", lambda m: "attributes" * bool(m[1]), reason))
        return RuntimeError(f"gradgate's engine ended with status {code}: {printed[-2000:]}")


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
        engine = Engine(process, _wire.Channel(ours.fileno(), ours.fileno()), errors)
        try:
            yield engine
        except (EOFError, BrokenPipeError):
            raise engine.failure() from None
        finally:
            process.kill()
            process.wait()

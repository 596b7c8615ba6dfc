"""What a check of a catalogue op and a check against a reference have in common."""

import contextlib
import os
import re
from collections.abc import Callable, Generator, Mapping
from typing import Any

from . import _call, _engine, _options, _wire
from ._call import dtype_name
from ._isolation import CallLost, Runner
from ._progress import ProgressLine


def standard_error() -> Any:
    """Where the engine says which call it was if a kernel takes this process with it."""
    try:
        return os.fdopen(os.dup(_options.host.standard_error), "wb")
    except OSError:
        return open(os.devnull, "wb")


def dtypes_of(dtypes: Any, case: str | None = None) -> list[str]:
    """As the command's --dtype takes them."""
    if case is not None:
        # The engine refuses an id that has none.
        fields = case.split(":")
        mixed = re.findall(r"(?:^|,)(?!op\.)(\w+)\.dtype(=\w+)", "".join(fields[3:4]))
        return fields[2:3] + ["".join(pair) for pair in mixed]
    if isinstance(dtypes, Mapping):
        dtypes = [f"{name}={dtype_name(dtype)}" for name, dtype in dtypes.items()]
        dtypes += ["float32"] * (not any(re.search(r"=(b?f|half|double)", one) for one in dtypes))
    listed = list(dtypes) if isinstance(dtypes, list | tuple | set) else [dtypes]
    if not listed:
        raise ValueError("dtypes names no type")
    return [dtype_name(dtype) for dtype in listed]


def requests(
    engine: _engine.Engine, runner: Runner
) -> Generator[tuple[str, _wire.Reader, _call.Arena], None, None]:
    """Each to run or to record, and then the result."""
    arena, is_shrinking = _call.Arena(-1), False
    with contextlib.ExitStack() as stack:
        line = stack.enter_context(contextlib.closing(ProgressLine()))
        while True:
            request, reader = engine.receive()
            if request == "renew":
                path = f"/proc/{engine.pid}/fd/{reader.read('arena')}"
                arena = _call.Arena(stack.enter_context(open(path, "r+b", buffering=0)).fileno())
                stack.callback(runner.restart)  # An isolated process keeps an arena for life.
                engine.send("arena", 0)
            elif request == "declare":
                query = vars(reader.read("query"))
                engine.send("declaration", _call.declaration(runner.subject, **query))
            elif request == "restart":
                runner.restart()
            elif request == "progress":
                line.update(progress := reader.read("progress"))
                if progress.variations and not is_shrinking:
                    is_shrinking = True
                    runner.subject.compiled.clear()
            else:
                yield request, reader, arena


def converse(engine: _engine.Engine, runner: Runner, record: Callable[[Any], Any]) -> Any:
    """Answers the engine until it has a result."""
    with contextlib.closing(requests(engine, runner)) as all_requests:
        for request, reader, arena in all_requests:
            if request == "result":
                break
            if request == "record":
                engine.send("recording", record(reader.read("record")))
                continue
            frame, timeout = reader.read("frame"), reader.read("timeout")
            try:
                answer = runner.call(_call.run_frame, frame, arena, timeout=timeout)
            except CallLost as lost:
                answer = _call.answer(*lost.args)
            if answer["has_spoilt_process"]:
                runner.restart(is_spoilt=True)
            engine.send("answer", answer)
    return reader.read("result")


def notes_of(runner: Runner) -> list[str]:
    spoilt = (
        "a device error spoils every later call, so the check ended there; "
        "isolate=True goes on in a new process, and shrinks the case"
    )
    return runner.subject.notes() + [spoilt] * runner.has_spoilt_process

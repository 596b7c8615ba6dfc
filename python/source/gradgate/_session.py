"""What a check of a catalogue op and a check against a reference have in common."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _call, _engine, _wire
from ._constraints import Extent

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Options:
    """Those of `check`, with an order of 0 for the forward alone."""

    backward: bool | Callable[..., Any]
    order: int
    framework: str | None
    device: Any
    dtypes: Any
    shape: Sequence[Extent] | None
    shapes: str | None
    sizes: Mapping[str, Extent] | None
    contiguous: bool
    overwrites: Sequence[str]
    level: str
    cases: int | None
    time: float | None
    seed: int
    arithmetic: str
    products: str
    functions: str
    atomics: bool
    strict: bool
    case: str | None
    out: Path | None
    baseline: Path | None
    update_baseline: bool

    def task(self, crash_log: int) -> dict[str, Any]:
        """The engine's task, but for what depends on the function."""
        names = (
            "level",
            "cases",
            "time",
            "seed",
            "arithmetic",
            "products",
            "functions",
            "strict",
            "update_baseline",
        )
        return {name: getattr(self, name) for name in names} | {
            "case_id": self.case,
            "out": os.fsdecode(self.out or ""),
            "baseline": os.fsdecode(self.baseline or ""),
            "narrowing": {"absent_inputs": [], "present_inputs": []},
            "further_outputs": [],
            "attributes": [],
            "plugin": "",
            "replay": "",
            "is_matching": False,
            "crash_log": crash_log,
        }


def standard_error() -> Any:
    """Where the engine says which call it was if a kernel takes this process with it."""
    try:
        return os.fdopen(os.dup(2), "wb")
    except OSError:
        return open(os.devnull, "wb")


def dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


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


def requests(engine: _engine.Engine) -> Iterator[tuple[str, _wire.Reader, _call.Arena]]:
    """Each that concerns the function, and then the result."""
    arena = _call.Arena(-1)
    with contextlib.ExitStack() as files:
        while True:
            request, reader = engine.receive()
            if request == "renew":
                path = f"/proc/{engine.pid}/fd/{reader.read('arena')}"
                arena = _call.Arena(files.enter_context(open(path, "r+b", buffering=0)).fileno())
                engine.send("arena", 0)
            else:
                yield request, reader, arena


def converse(engine: _engine.Engine, backend: _call.Backend, record: Callable[[Any], Any]) -> Any:
    """Answers the engine until it has a result."""
    for request, reader, arena in requests(engine):
        if request == "result":
            break
        if request == "record":
            engine.send("recording", record(reader.read("record")))
        else:
            engine.send(*_call.respond(request, reader, backend, arena))
    return reader.read("result")

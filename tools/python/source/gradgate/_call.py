"""One call of an op, as the engine asks for it, and the loop that answers such calls."""

import enum
import mmap
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from . import _wire
from ._stopwatch import Stopwatch


class Request(enum.IntEnum):
    DECLARE = 0
    RUN = 1
    QUIT = 2
    RENEW = 3


class Status(enum.IntEnum):
    OK = 0
    UNSUPPORTED = 1
    REFUSED = 2
    BROKE = 3


class WrongResultError(Exception):
    """A result that cannot even be compared. The message completes "the backend ..."."""


@dataclass(frozen=True)
class Operand:
    name: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In elements.
    buffer: memoryview  # The whole allocation, with its guard bands.
    start: int  # Of the first element, in bytes.
    is_sparse: bool

    @property
    def is_absent(self) -> bool:
        """For an optional input."""
        return self.shape == (0,)


@dataclass(frozen=True)
class Call:
    op: str
    dtype: str
    attributes: dict[str, Any]
    inputs: list[Operand]
    outputs: list[Operand]
    threads: int
    stopwatch: Stopwatch


class Backend(Protocol):
    def has(self, op: str, dtype: str) -> bool: ...

    def has_atomics(self, op: str) -> bool: ...

    def run(self, call: Call) -> None:
        """NotImplementedError declines the call, and any other exception refuses it."""


def decline_if(condition: object, reason: str) -> None:
    if condition:
        raise NotImplementedError(reason)


class Arena:
    """The memory that the engine puts the operands in."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._memory = memoryview(b"")

    def reserve(self, size: int) -> memoryview:
        if size > len(self._memory):
            # The old mapping goes with the last tensor that points into it.
            whole = os.fstat(self._descriptor).st_size
            self._memory = memoryview(mmap.mmap(self._descriptor, whole))
        return self._memory


def read_call(reader: _wire.Reader, arena: Arena) -> Call:
    def frame() -> tuple[Any, ...]:
        name, dtype, shape = reader.text(), reader.dtype(), reader.integers()
        if reader.flag():
            reader.each(reader.integers)  # A list's items, which no adapter takes.
        return name, dtype, shape, reader.integers(), *reader.numbers("QQQ?")

    op, dtype, attributes = reader.text(), reader.dtype(), reader.attributes()
    frames = reader.each(frame), reader.each(frame)
    threads, arena_size, _poison, repeats = reader.numbers("iQBI")
    memory = arena.reserve(arena_size)
    inputs, outputs = (
        [
            Operand(name, kind, shape, strides, memory[at : at + size], data - at, is_sparse)
            for name, kind, shape, strides, at, size, data, is_sparse in some
        ]
        for some in frames
    )
    return Call(op, dtype, attributes, inputs, outputs, threads, Stopwatch(repeats))


def answer(status: Status, message: str = "", seconds: Sequence[float] = ()) -> bytes:
    times = _wire.numbers(f"q{len(seconds)}d?", len(seconds), *seconds, True)
    return _wire.numbers("B", status) + _wire.text(message) + _wire.each([]) + times


def exception_text(error: BaseException) -> str:
    """On one line, since frameworks append pages of advice."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:400]


def respond(request: int, reader: _wire.Reader, backend: Backend, arena: Arena) -> bytes:
    if request == Request.DECLARE:
        op, dtype = reader.text(), reader.dtype()
        # The strictest declaration: wide arithmetic, and functions within 4 ULPs.
        has, has_atomics = backend.has(op, dtype), backend.has_atomics(op)
        return _wire.numbers("?B??d??", has, 0, False, False, 4, has_atomics, False)
    call = read_call(reader, arena)
    try:
        backend.run(call)
    except NotImplementedError as error:
        return answer(Status.UNSUPPORTED, str(error).partition("\n")[0])
    except WrongResultError as error:
        return answer(Status.BROKE, str(error))
    except Exception as error:
        return answer(Status.REFUSED, exception_text(error))
    return answer(Status.OK, seconds=call.stopwatch.seconds)

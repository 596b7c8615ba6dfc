"""One call of an op, as the engine asks for it, and the loop that answers such calls."""

import functools
import mmap
import os
import re
import signal
from dataclasses import dataclass
from typing import Any, Protocol

from ._stopwatch import Stopwatch

NO_LIBERTIES = {
    **dict.fromkeys(("truncating_stores", "tf32_products", "fp8_sums"), False),
    **dict.fromkeys(("transforms", "fast_functions"), False),
    **{"function_ulps": 4, "relative_error": 0, "absolute_error": 0},
}

# After one of these, every later call on the device fails until the process ends.
STICKY_ERRORS = re.compile(
    "illegal memory access|illegal instruction|misaligned address|device-side assert|launch failure"
    "|launch timed out|uncorrectable ECC|hardware stack error|invalid program counter"
    "|CUDA_ERROR_(ILLEGAL|MISALIGNED|ASSERT|LAUNCH_FAILED|LAUNCH_TIMEOUT)"
    "|STATUS_EXECUTION_FAILED"
)


class WrongResultError(Exception):
    """A result that cannot even be compared. The message completes "the backend ..."."""


class WrongTypeError(WrongResultError):
    """Only its number type is wrong."""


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
    mixes_types: bool
    poison: int  # The byte that fills memory which the call has yet to write.
    damage: list[str]  # The backend adds any stray write that the engine cannot see.


@dataclass(frozen=True)
class Declaration:
    has_atomics: bool = False
    allows_tf32: bool = False  # By the framework's own switch.
    attributes: str = ""  # Those that it takes, as backend.h has them.
    takes_mixed_types: bool = True


class Backend(Protocol):
    def declare(self, op: str, dtype: str) -> Declaration | None:
        """None unless it has the op in this type."""

    def run(self, call: Call) -> None:
        """NotImplementedError declines the call, and any other exception refuses it."""


def dtype_name(dtype: Any) -> str:
    """Of a framework's type, or of its name."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def decline_if(condition: object, reason: str) -> None:
    if condition:
        raise NotImplementedError(reason)


class Arena:
    """The memory that the engine puts the operands in."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._memory = memoryview(b"")

    def __reduce__(self) -> tuple[Any, ...]:
        return Arena.at, (f"/proc/{os.getpid()}/fd/{self._descriptor}",)

    @staticmethod
    @functools.cache
    def at(path: str) -> "Arena":
        """In a process that serves just one."""
        return Arena(os.open(path, os.O_RDWR))

    def reserve(self, size: int) -> memoryview:
        if size > len(self._memory):
            # The old mapping goes with the last tensor that points into it.
            whole = os.fstat(self._descriptor).st_size
            self._memory = memoryview(mmap.mmap(self._descriptor, whole))
        return self._memory


def read_call(frame: Any, arena: Arena) -> Call:
    memory = arena.reserve(frame.arena_size)

    def operand(one: Any) -> Operand:
        buffer = memory[one.buffer : one.buffer + one.buffer_size]
        layout = one.type.shape, one.strides, buffer, one.data - one.buffer
        return Operand(one.name, one.type.dtype, *layout, one.is_sparse)

    operands = list(map(operand, frame.inputs)), list(map(operand, frame.outputs))
    stopwatch = Stopwatch(frame.timed_repeats)
    attributes = {
        name: one for name, one in frame.attributes.items() if not name.endswith(".dtype")
    }
    mixes_types = len(attributes) < len(frame.attributes)
    return Call(
        frame.op,
        frame.dtype,
        attributes,
        *operands,
        frame.threads,
        stopwatch,
        mixes_types,
        frame.made_poison,
        [],
    )


def answer(status: str, message: str = "", **others: Any) -> dict[str, Any]:
    usual = {"made_outputs": [], "seconds": (), "has_own_clock": True}
    usual |= {"damage": "", "has_spoilt_process": False}
    return {"status": status, "message": message, **usual, **others}


def is_sticky(error: BaseException) -> bool:
    return bool(STICKY_ERRORS.search(str(error)))


def exception_text(error: BaseException) -> str:
    """On one line, since frameworks append pages of advice."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:400]


def declaration(backend: Backend, op: str, dtype: str) -> dict[str, Any] | None:
    """Frameworks round after each step in 16-bit types."""
    if (own := backend.declare(op, dtype)) is None:
        return None
    return {
        "arithmetic": "stepwise",
        "liberties": NO_LIBERTIES,
        "switches": NO_LIBERTIES | {"tf32_products": own.allows_tf32},
        "takes": {"shapes": "", "sizes": "", "attributes": own.attributes, "is_dense_only": False},
        "has_atomics": own.has_atomics,
        "works_in_place": False,
        "takes_mixed_types": own.takes_mixed_types,
        "conventions": "",
    }


def failure(error: Exception) -> dict[str, Any]:
    if is_sticky(error):
        return answer("broke", f"raised {exception_text(error)}", has_spoilt_process=True)
    return answer("invalid_argument", exception_text(error))


def run_frame(backend: Backend, frame: Any, arena: Arena) -> dict[str, Any]:
    call = read_call(frame, arena)
    try:
        backend.run(call)
    except NotImplementedError as error:
        return answer("unsupported", str(error).partition("\n")[0])
    except WrongResultError as error:
        return answer("wrong_type", str(error))
    except Exception as error:
        return failure(error)
    return answer("ok", seconds=call.stopwatch.seconds, damage="".join(call.damage[:1]))


def death_text(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    return f"was killed by {signal.Signals(-code).name} ({signal.strsignal(-code)})"

"""Fuzzes a user's function against an op of the catalogue."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _call, _engine, _wire
from ._findings import read_result
from ._frameworks import open_framework
from ._results import CheckError, CheckResult
from ._signature import Op, name_of
from ._subject import Extent, Subject

VERDICT_STATUSES = (0, 1, 3)  # The engine's exit statuses that come with results.


def check(
    function: Callable[..., Any],
    op: str,
    *,
    backward: bool | Callable[..., Any] = True,
    framework: str | None = None,
    device: Any = "cpu",
    dtypes: Any = "float32",
    shape: Sequence[Extent] | None = None,
    attributes: Mapping[str, Any] | None = None,
    contiguous: bool = False,
    level: str = "standard",
    cases: int | None = None,
    time: float | None = None,
    seed: int = 1,
    arithmetic: str = "wide",
    atomics: bool = False,
    strict: bool = False,
    case: str | None = None,
    out: str | os.PathLike[str] | None = None,
    raise_exception: bool = True,
) -> CheckResult:
    """Checks a function, and its backward through autograd, against an op's reference.

    The function takes the op's inputs in order and its attributes by name, as `gradgate explain`
    lists them. An attribute that it has no parameter for stays at its default. An optional input
    is also tried as None if that is its parameter's default, and is left out if it has none.

    Args:
        backward: False for the forward alone, or a function of the upstream gradient and then the
            forward's arguments that returns a gradient for each input.
        framework: "torch", "jax" or "numpy". By default "torch", or "numpy" given a backward.
        dtypes: One type or several, by name or as the framework's own.
        shape: Of the first input. Each extent is a number, a range, or None for any.
        attributes: Values to pin, each one value or a list of choices.
        contiguous: Whether to generate dense, aligned tensors only.
        cases: For each direction and type. By default the level's, or as many as time allows.
        time: Seconds to generate cases for. Shrinking comes on top.
        arithmetic: The loosest class accepted in 16-bit types: "wide", "stepwise" or "narrow".
        atomics: Whether repeated calls may differ in their rounding.
        strict: Whether imprecise results fail too.
        case: A finding's case id, to run in place of generated cases.
        out: A folder for the HTML report, results.json and the failing cases.

    Raises:
        CheckError: It does not conform, or something could not be checked.
    """
    __tracebackhide__ = True  # For pytest.
    if not callable(function):
        raise TypeError(f"function is {function!r}, which cannot be called")
    framework = framework or ("numpy" if callable(backward) else "torch")
    tensors = open_framework(framework, str(device))
    with contextlib.ExitStack() as stack:
        folder = Path(
            out if out is not None else stack.enter_context(tempfile.TemporaryDirectory())
        )
        last_words = stack.enter_context(standard_error())
        engine = stack.enter_context(_engine.started("check", [last_words.fileno()]))
        engine.channel.send(_wire.text(op))
        subject = Subject(
            Op.read(engine.channel.receive()),
            tensors,
            function,
            backward if callable(backward) else None,
            attributes or {},
            shape,
            atomics,
        )
        if case is None:
            words = ["run", "--jobs=1", *selection(subject, bool(backward), dtypes)]
            words += options(level=level, cases=cases, time=time, seed=seed)
        else:
            words = ["replay", case]
        words += options(arithmetic=arithmetic, out=folder) + ["--strict"] * strict
        engine.channel.send(
            narrowing(subject, contiguous),
            _wire.text(name_of(function)),
            _wire.text(tensors.description),
            _wire.numbers("i", last_words.fileno()),
            _wire.texts(words),
        )
        answer_calls(engine, subject, stack)
        if engine.process.wait() not in VERDICT_STATUSES:
            raise engine.failure()

        replay = [name_of(function), repr(subject.op.name)]
        replay += [f"backward={name_of(backward)}"] if callable(backward) else []
        settings = {"framework": framework, "device": str(device), "arithmetic": arithmetic}
        usual = {"torch", "cpu", "wide"}
        replay += [f"{name}={value!r}" for name, value in settings.items() if value not in usual]
        replay += [f"attributes={dict(attributes)!r}"] if attributes else []
        replay += ["atomics=True"] * atomics + ["strict=True"] * strict
        result = read_result(folder, subject, ", ".join(replay))
    if raise_exception and not result:
        raise CheckError(result) from subject.first_error
    return result


def standard_error() -> Any:
    """Where the engine says which call it was if a kernel takes this process with it."""
    try:
        return os.fdopen(os.dup(2), "wb")
    except OSError:
        return open(os.devnull, "wb")


def options(**values: Any) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


def dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def attribute_text(value: Any) -> str:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def selection(subject: Subject, has_backward: bool, dtypes: Any) -> list[str]:
    listed = list(dtypes) if isinstance(dtypes, list | tuple | set) else [dtypes]
    if not listed:
        raise ValueError("dtypes names no type")
    words = [f"--dtype={dtype_name(dtype)}" for dtype in listed] + options(op=subject.op.name)
    if has_backward and subject.op.backward:
        words += options(op=subject.op.backward)
    for name, choices in subject.pinned.items():
        words += [f"--attr={name}={attribute_text(choice)}" for choice in choices]
    return words


def narrowing(subject: Subject, contiguous: bool) -> bytes:
    fields = _wire.texts(subject.absent_inputs) + _wire.texts(subject.present_inputs)
    fields += _wire.numbers("?", subject.shape is not None)
    if subject.shape is not None:
        fields += _wire.each(
            _wire.numbers("qqq", one[0], one[-1], one.step) for one in subject.shape
        )
    return fields + _wire.numbers("?", contiguous)


def answer_calls(engine: _engine.Engine, subject: Subject, stack: contextlib.ExitStack) -> None:
    arena = _call.Arena(-1)
    while True:
        try:
            reader = engine.channel.receive()
        except EOFError:
            return
        request = reader.byte()
        if request == _call.Request.RENEW:
            path = f"/proc/{engine.process.pid}/fd/{reader.numbers('i')[0]}"
            arena = _call.Arena(stack.enter_context(open(path, "r+b", buffering=0)).fileno())
            engine.channel.send()
        else:
            engine.channel.send(_call.respond(request, reader, subject, arena))

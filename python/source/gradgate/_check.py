"""Fuzzes a user's function against an op of the catalogue."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from . import _call, _engine, _wire
from ._constraints import Extent, shape_constraints
from ._findings import read_result
from ._frameworks import open_framework
from ._function import CheckedFunction
from ._modes import TRAINING
from ._outputs import Matcher
from ._results import CheckError, CheckResult
from ._signature import Op, name_of

# For telling which outputs a function returns: the most calls, and those in which it returns none.
MOST_MATCHING_CALLS = 24
CALLS_TO_FIND_NO_OUTPUT = 6
MATCHING_OPTIONS = {
    **{"is_matching": True, "level": "quick", "cases": 4 * MOST_MATCHING_CALLS, "seed": 1},
    **{"arithmetic": "wide", "strict": False, "time": None, "case_id": None, "out": ""},
}


def check(
    function: Callable[..., Any],
    op: str,
    *,
    backward: bool | Callable[..., Any] = True,
    framework: str | None = None,
    device: Any = "cpu",
    dtypes: Any = "float32",
    shape: Sequence[Extent] | None = None,
    shapes: str | None = None,
    sizes: Mapping[str, Extent] | None = None,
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

    Cases differ in which inputs require a gradient. Where the function returns a tuple, the members
    after the first are judged as the op's further outputs, or named if they are none of those.

    Args:
        backward: False for the forward alone, or a function of the upstream gradient and then the
            forward's arguments that returns a gradient for each input.
        framework: "torch", "jax" or "numpy". By default "torch", or "numpy" given a backward.
        dtypes: One type or several, by name or as the framework's own.
        shape: Of the first input. Each extent is a number, a range, a list, or None for any.
        shapes: Names for the axes of the leading inputs, as in "B H L E, B H L E". Axes of one
            name are equal. A number stands for itself, "_" for any extent and "..." for any axes.
        sizes: The extents that those axes, or the op's own, may have.
        attributes: Attributes and settings to pin, each to one value or a list of choices.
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
        crash_log = stack.enter_context(standard_error()).fileno()
        engine, described = stack.enter_context(described_op(op, crash_log))
        checked = CheckedFunction(described, tensors, function, backward, attributes or {}, atomics)
        takes = shape_constraints(shape, shapes, sizes) | {"is_dense_only": contiguous}
        options: dict[str, Any] = {
            "level": level,
            "cases": cases,
            "time": time,
            "seed": seed,
            "strict": strict,
        }
        options |= {"arithmetic": arithmetic, "case_id": case, "out": os.fsdecode(out or "")}
        options |= selection(checked, bool(backward), dtypes_of(dtypes, case), takes)

        differentiated = set(described.differentiated.values()) - {"", *checked.absent_inputs}
        stack.enter_context(tensors.with_modes(len(set(tensors.grad_modes)) << len(differentiated)))
        doubts: dict[str, str] = {}
        for dtype in dtypes_of(dtypes, case) if len(described.outputs) > 1 else []:
            doubts = match_outputs(checked, dtype, takes, crash_log) | doubts
        engine.send("task", task(checked, crash_log) | options)
        for request, reader, arena in requests(engine):
            if request == "result":
                outcome = reader.read("result")
                break
            engine.send(*_call.respond(request, reader, checked, arena))

        replay = [name_of(function), repr(checked.op.name)]
        replay += [f"backward={name_of(backward)}"] if callable(backward) else []
        replay += ["backward=False"] * (not backward)
        settings = {"framework": framework, "device": str(device), "arithmetic": arithmetic}
        usual = {"torch", "cpu", "wide"}
        replay += [f"{name}={value!r}" for name, value in settings.items() if value not in usual]
        replay += [f"attributes={dict(attributes)!r}"] if attributes else []
        # Outputs are matched on cases of this shape.
        if any(checked.matches.values()):
            given = {"shape": shape and tuple(shape), "shapes": shapes, "sizes": sizes}
            replay += [f"{name}={value!r}" for name, value in given.items() if value]
        replay += ["atomics=True"] * atomics + ["strict=True"] * strict
        result = read_result(outcome, checked, ", ".join(replay), doubts, case is not None)
    for text in result.left_out if result else ():
        warnings.warn(f"gradgate did not judge {text}", stacklevel=2)
    if raise_exception and not result:
        raise CheckError(result) from checked.first_error
    return result


def standard_error() -> Any:
    """Where the engine says which call it was if a kernel takes this process with it."""
    try:
        return os.fdopen(os.dup(2), "wb")
    except OSError:
        return open(os.devnull, "wb")


def dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def attribute_text(value: Any) -> str:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def dtypes_of(dtypes: Any, case: str | None = None) -> list[str]:
    if case is not None:
        return case.split(":")[2:3]  # The engine refuses an id that has none.
    listed = list(dtypes) if isinstance(dtypes, list | tuple | set) else [dtypes]
    if not listed:
        raise ValueError("dtypes names no type")
    return [dtype_name(dtype) for dtype in listed]


def selection(
    checked: CheckedFunction, has_backward: bool, dtypes: list[str], takes: dict[str, Any]
) -> dict[str, Any]:
    ops = [checked.op.name] + [checked.op.backward] * bool(has_backward and checked.op.backward)
    pins = [
        f"{name}={attribute_text(one)}" for name, some in checked.pinned.items() for one in some
    ]
    takes = takes | {"attributes": "; ".join(pins)}
    return {"ops": ops, "dtypes": dtypes, "attributes": pins, "takes": takes}


def task(checked: CheckedFunction, crash_log: int) -> dict[str, Any]:
    """What the engine must know of the function."""
    return {
        "name": name_of(checked.forward.function),
        "description": checked.framework.description,
        "narrowing": {
            "absent_inputs": checked.absent_inputs,
            "present_inputs": checked.present_inputs,
        },
        "modes": {
            "grad_modes": checked.framework.grad_modes,
            "backward_freezes": checked.backward is None,
        },
        "further_outputs": [
            {"name": output, "op_dtype": dtype, "stored": match.dtype}
            for dtype, matches in checked.matches.items()
            for output, match in matches.items()
        ],
        "is_matching": False,
        "crash_log": crash_log,
    }


@contextlib.contextmanager
def described_op(op: str, crash_log: int) -> Iterator[tuple[_engine.Engine, Op]]:
    with _engine.started("check", [crash_log]) as engine:
        engine.send("name", op)
        yield engine, Op.of(engine.receive()[1].read("op"))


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


def match_outputs(
    checked: CheckedFunction, dtype: str, takes: dict[str, Any], crash_log: int
) -> dict[str, str]:
    """Sets which outputs the function returns in this type, and gives the doubts that are left.

    The cases are always the same, so that a replay judges what the run did.
    """
    options = selection(checked, False, [dtype], takes) | MATCHING_OPTIONS
    matchers: dict[str, Matcher] = {}
    modes = []
    with described_op(checked.op.name, crash_log) as (engine, op):
        engine.send("task", task(checked, crash_log) | options)
        for request, reader, arena in requests(engine):
            if request == "result":
                break
            if request == "declare":
                engine.send(*_call.respond(request, reader, checked, arena))
                continue
            call = _call.read_call(reader.read("frame"), arena)
            matcher = matchers.setdefault(call.dtype, Matcher(op.outputs[1:]))
            with contextlib.suppress(Exception):  # The check itself reports what it raises.
                modes.append(checked.compare(call, matcher).grad_mode)
            has_trained = TRAINING in modes or not checked.framework.grad_modes
            is_plain = has_trained and not matcher.has_members
            if len(modes) >= (CALLS_TO_FIND_NO_OUTPUT if is_plain else MOST_MATCHING_CALLS):
                break
            engine.send("answer", _call.answer("unsupported"))
    checked.matches.update({name: one.matches() for name, one in matchers.items()})
    return {path: text for one in matchers.values() for path, text in one.doubts().items()}

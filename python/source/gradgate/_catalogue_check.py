"""Runs `check` for an op of the catalogue."""

import contextlib
import importlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _call, _engine
from ._constraints import shape_constraints
from ._findings import read_result
from ._frameworks import open_framework
from ._function import CheckedFunction
from ._isolation import TIMEOUTS_TO_WARM_UP, CallLost, Runner, runner_of
from ._modes import TRAINING
from ._options import Options
from ._outputs import Matcher
from ._results import CheckResult
from ._session import converse, dtypes_of, notes_of, requests, standard_error
from ._signature import Op, name_of

# For telling which outputs a function returns: the most calls, and those in which it returns none.
MOST_MATCHING_CALLS = 24
CALLS_TO_FIND_NO_OUTPUT = 6
# Larger cases tell no more, and may be slow. They are passed over, unless there are no others.
LARGEST_MATCHING_CASE = 1024
MOST_PASSED_OVER = 48
MATCHING_OPTIONS = {
    **{"is_matching": True, "level": "quick", "cases": 4 * MOST_MATCHING_CALLS, "seed": 1},
    **{"arithmetic": "wide", "strict": False, "time": None, "case_id": None, "out": ""},
    **{"baseline": "", "update_baseline": False},
}


class Spoilt(Exception):
    """A sticky error came while outputs were matched. Its argument is that run's result."""


def check_op(
    function: Callable[..., Any], op: str, attributes: Mapping[str, Any], options: Options
) -> tuple[CheckResult, Exception | None]:
    """The result, and the first exception that the function raised."""
    framework = options.framework or ("numpy" if callable(options.backward) else "torch")
    tensors = open_framework(framework, str(options.device or "cpu"))
    dtypes = dtypes_of("float32" if options.dtypes is None else options.dtypes, options.case)
    with contextlib.ExitStack() as stack:
        crash_log = stack.enter_context(standard_error()).fileno()
        engine, described = stack.enter_context(described_op(op, crash_log))
        checked = CheckedFunction(described, tensors, function, attributes, options)
        if options.order == 2:
            module = importlib.import_module(
                "._reference.second_order", __package__
            )  # It needs PyTorch.
            checked.second_order = module.CatalogueReference(described)
        takes = shape_constraints(options.shape, options.shapes, options.sizes) | {
            "is_dense_only": options.contiguous
        }

        runner = stack.enter_context(runner_of(checked, options.isolate))
        common = options.task(crash_log)
        doubts: dict[str, str] = {}
        outcome = None
        try:
            if len(described.outputs) > 1 and not described.is_exact:
                for some in [dtypes] if "=" in "".join(dtypes) else ([one] for one in dtypes):
                    doubts = match_outputs(checked, runner, some, takes, common) | doubts
        except Spoilt as spoilt:
            (outcome,) = spoilt.args
        common["replay"] = replay = replay_arguments(checked, framework, attributes, options)
        if outcome is None:
            common["time"] = options.seconds_left()
            engine.send(
                "task", common | task(checked) | selection(checked, options.order, dtypes, takes)
            )
            outcome = converse(
                engine,
                runner,
                lambda query: checked.second_order.record(query.attributes, query.types),
            )
    return read_result(
        outcome, checked, replay, doubts, notes_of(runner), options.case is not None
    ), checked.first_error


def replay_arguments(
    checked: CheckedFunction, framework: str, attributes: Mapping[str, Any], options: Options
) -> str:
    words = [name_of(checked.forward.function), repr(checked.op.name)]
    words += [f"backward={name_of(options.backward)}"] if callable(options.backward) else []
    words += ["backward=False"] * (options.order == 0) + ["order=2"] * (options.order == 2)
    settings = {
        "framework": framework,
        "device": str(options.device or "cpu"),
        "arithmetic": options.arithmetic,
        "products": options.products,
        "functions": options.functions,
    }
    words += [
        f"{name}={value!r}"
        for name, value in settings.items()
        if value not in ("torch", "cpu", "stepwise", "exact", "accurate")
    ]
    given: dict[str, Any] = {"attributes": dict(attributes), "overwrites": list(options.overwrites)}
    if any(checked.matches.values()):  # Outputs are matched on cases of this shape.
        given |= {
            "shape": options.shape and tuple(options.shape),
            "shapes": options.shapes,
            "sizes": options.sizes,
        }
    given |= {"atomics": options.atomics, "isolate": options.isolate, "strict": options.strict}
    return ", ".join(words + [f"{name}={value!r}" for name, value in given.items() if value])


def attribute_text(value: Any) -> str:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def selection(
    checked: CheckedFunction, order: int, dtypes: list[str], takes: dict[str, Any]
) -> dict[str, Any]:
    ops = [checked.op.name] + [checked.op.backward] * bool(order and checked.op.backward)
    ops += [checked.op.backward + "_grad"] * (order == 2)
    pins = [
        f"{name}={attribute_text(one)}" for name, some in checked.pinned.items() for one in some
    ]
    free = [f"{name}=..." for name in checked.forward.attributes if name not in checked.pinned]
    takes = takes | {"attributes": "; ".join(pins + free)}
    return {"ops": ops, "dtypes": dtypes, "attributes": pins, "takes": takes}


def task(checked: CheckedFunction) -> dict[str, Any]:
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
    }


@contextlib.contextmanager
def described_op(op: str, crash_log: int) -> Iterator[tuple[_engine.Engine, Op]]:
    with _engine.started("check", [crash_log]) as engine:
        engine.send("name", op)
        yield engine, Op.of(engine.receive()[1].read("op"))


def compare(
    checked: CheckedFunction, frame: Any, arena: _call.Arena, matcher: Matcher
) -> tuple[Matcher, list[str] | dict[str, Any]]:
    """The matcher once it has seen this call, and its mode or the answer to a sticky error."""
    try:
        with checked.framework.watching(None, may_compile=True):
            return matcher, [checked.compare(_call.read_call(frame, arena), matcher).grad_mode]
    except Exception as error:  # The check itself reports what it raises.
        if _call.is_sticky(error):
            return matcher, _call.failure(error)
        return matcher, []


def match_outputs(
    checked: CheckedFunction,
    runner: Runner,
    dtypes: list[str],
    takes: dict[str, Any],
    common: dict[str, Any],
) -> dict[str, str]:
    """Sets which outputs the function returns in these types, and gives the doubts that are left.

    The cases are always the same, so that a replay judges what the run did.
    """
    options = selection(checked, 0, dtypes, takes) | MATCHING_OPTIONS
    matchers: dict[str, Matcher] = {}
    modes: list[str] = []
    passed_over = 0
    with (
        described_op(checked.op.name, common["crash_log"]) as (engine, op),
        contextlib.closing(requests(engine, runner)) as all_requests,
        contextlib.suppress(CallLost),
    ):
        engine.send("task", common | task(checked) | options)
        for request, reader, arena in all_requests:
            if request == "result":
                break
            frame, timeout = reader.read("frame"), reader.read("timeout")
            is_large = math.prod(frame.inputs[0].type.shape) > LARGEST_MATCHING_CASE
            passed_over = passed_over + 1 if is_large else 0
            if not 0 < passed_over <= MOST_PASSED_OVER:
                matcher = matchers.get(frame.dtype) or Matcher(op.outputs[1:])
                matcher, mode = runner.call(
                    compare, frame, arena, matcher, timeout=TIMEOUTS_TO_WARM_UP * timeout
                )
                if isinstance(mode, dict):
                    runner.restart(is_spoilt=True)
                    if runner.has_spoilt_process:
                        engine.send("answer", mode)
                        raise Spoilt(next(all_requests)[1].read("result"))
                    break
                matchers[frame.dtype], modes = matcher, modes + mode
                has_trained = TRAINING in modes or not checked.framework.grad_modes
                is_plain = has_trained and not matcher.has_members
                if len(modes) >= (CALLS_TO_FIND_NO_OUTPUT if is_plain else MOST_MATCHING_CALLS):
                    break
            engine.send("answer", _call.answer("unsupported"))
    checked.matches.update({name: one.matches() for name, one in matchers.items()})
    return {path: text for one in matchers.values() for path, text in one.doubts().items()}

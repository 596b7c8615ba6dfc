"""Runs `check` for a reference of the user's own."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .. import _engine
from .._call import dtype_name
from .._constraints import shape_constraints
from .._findings import StoredInput, finding_of, overwrite_advice, result_of
from .._frameworks import open_framework
from .._isolation import TIMEOUTS_TO_WARM_UP, CallLost, runner_of
from .._nesting import Keys
from .._options import Options
from .._results import CheckResult, Finding
from .._session import converse, dtypes_of, notes_of, standard_error
from .._signature import name_of
from .example import Example, Input, drawn_arguments, dtype_of
from .kernel import Kernel
from .recording import Reference

SUFFIXES = ("", "_grad", "_grad_grad")


@dataclass(frozen=True)
class RealCall:
    """What an audit saw of a call, beyond its arguments."""

    upstreams: Mapping[Keys, Any]  # By the place of each output in the result.
    autocast_dtype: str | None


def label_of(function: Any, otherwise: str) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    return re.sub(r"\W", "_", name, flags=re.ASCII) if name.isidentifier() else otherwise


def example_arguments(
    inputs: Any, kwargs: Mapping[str, Any] | None, options: Options
) -> tuple[list[Any], dict[str, Any]]:
    if inputs is None and not kwargs:
        shapes = shape_constraints(options.shape, options.shapes, options.sizes)["shapes"]
        if not shapes:
            raise TypeError("reference needs inputs, or shapes to draw them from")
        sizes = {f"shape[{axis}]": one for axis, one in enumerate(options.shape or ())}
        return drawn_arguments(
            shapes, sizes | dict(options.sizes or {}), options.device or "cpu"
        ), {}
    if isinstance(inputs, Mapping):
        return [], {**inputs, **(kwargs or {})}
    return list(inputs) if isinstance(inputs, tuple | list) else [inputs] * (
        inputs is not None
    ), dict(kwargs or {})


def has_distinct_elements(tensor: Any) -> bool:
    span = 1
    for stride, extent in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if extent > 1 and 0 < stride < span:
            return False
        span += stride * (extent - 1)
    return True


def described(inputs: Sequence[Input]) -> list[dict[str, Any]]:
    def describe(one: Any) -> dict[str, Any]:
        dense = one.tensor.cpu().contiguous()
        type_ = {"dtype": dtype_of(dense), "shape": dense.shape, "items": None}
        data = (
            dense.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
            if dense.numel()
            else b""
        )
        return {
            "values": {"type": type_, "data": data},
            "strides": (one.tensor if has_distinct_elements(one.tensor) else dense).stride(),
            "axes": one.axes,
            "is_state": bool(one.states),
            "keeps_values": one.keeps_values,
        }

    return [describe(one) for one in inputs]


def drop_missing_gradients(
    kernel: Kernel, example: Example, reference: Reference, options: Options
) -> None:
    """Where only some inputs ask for one, the others' are judged if the kernel gives them."""
    optional = {
        place: one.name
        for place, one in enumerate(example.inputs)
        if one.has_gradient and not one.asks_for_gradient
    }
    if not optional:
        return
    with runner_of(kernel, options.isolate) as runner:
        try:
            given = runner.call(
                Kernel.given_gradients, timeout=TIMEOUTS_TO_WARM_UP * options.timeout
            )
        except CallLost:
            given = []
    for place in sorted(optional.keys() - given):
        reference.drop_gradient(place)
        text = f"the gradient of {optional[place]}, which neither requires nor gets one"
        kernel.left_out[text] = None


def check_against(
    function: Any,
    reference_function: Any,
    inputs: Any,
    kwargs: Mapping[str, Any] | None,
    fuzz: bool,
    options: Options,
    real: RealCall | None = None,
) -> tuple[CheckResult, Exception | None]:
    """The result, and the first exception that the kernel raised."""
    example = Example(reference_function, function, *example_arguments(inputs, kwargs, options))
    if real:
        example.autocast_dtype = real.autocast_dtype
        for one in example.inputs:
            one.has_gradient &= one.asks_for_gradient
    if is_mixed := isinstance(options.dtypes, Mapping):
        example.convert(options.dtypes)
    dtypes = dtypes_of(
        example.dtype if is_mixed or not options.dtypes else options.dtypes, options.case
    )
    is_plugin = isinstance(function, str | os.PathLike)
    if options.order == 0:
        for one in example.inputs:
            one.has_gradient = False
    reference = Reference(reference_function, example)
    empty = [one.name for one in example.inputs if one.tensor.numel() == 0]
    if reference.is_empty or empty and fuzz:
        raise ValueError(f"{(empty or ['the result'])[0]} is empty; give an example with elements")
    takes = shape_constraints(options.shape, options.shapes, options.sizes)
    example.name_axes(takes["shapes"])
    framework = open_framework(
        options.framework or example.framework,
        str(options.device or example.inputs[0].tensor.device),
    )
    kernel = Kernel(function, example, reference, framework, options)
    drop_missing_gradients(kernel, example, reference, options)

    has_gradient = all(
        any(one.has_gradient for one in some) for some in (example.inputs, reference.outputs)
    )
    kernel.ops = [
        label_of(reference_function, "reference") + suffix
        for suffix in SUFFIXES[: 1 + options.order * has_gradient]
    ]
    replay = f"{name_of(function)}, reference={name_of(reference_function)}, ..."
    uses_autograd = len(kernel.ops) > 1 and not is_plugin and not callable(options.backward)
    differentiated = [one for one in reference.outputs if one.has_gradient]
    upstreams = [Input("", real.upstreams[one.keys]) for one in differentiated] if real else []
    with (
        runner_of(kernel, options.isolate) as runner,
        standard_error() as crash_log,
        _engine.started("reference", [crash_log.fileno()]) as engine,
    ):
        check = options.task(crash_log.fileno()) | {
            "name": os.fsdecode(function) if is_plugin else label_of(function, "kernel"),
            "description": framework.description,
            "plugin": os.path.abspath(function) if is_plugin else "",
            "modes": {
                "grad_modes": framework.grad_modes * uses_autograd,
                "backward_freezes": uses_autograd,
            },
            "ops": kernel.ops,
            "replay": replay,
            "dtypes": dtypes,
            "takes": {
                "shapes": "",
                "sizes": takes["sizes"] * fuzz,
                "attributes": "",
                "is_dense_only": options.contiguous,
            },
        }
        stated = [rule.partition("=")[0] for rule in takes["sizes"].split("; ")]
        engine.send(
            "task",
            {
                "check": check,
                "dtype": dtype_name(reference.dtype),
                "inputs": described(example.inputs),
                "upstreams": described(upstreams),
                "stated_axes": stated,
                "fuzz": fuzz,
            },
        )
        outcome = converse(engine, runner, reference.record)

    def read_finding(found: Any) -> Finding:
        entry = found.finding
        output = entry.evidence[0].output
        notes = [
            f"autograd gave None for {output}, which counts as zeros; "
            "if it is to have no gradient, set requires_grad on just the other inputs"
        ] * (output in kernel.without_gradient)
        if entry.check == "memory" and output in [one.name for one in found.inputs]:
            notes.append(overwrite_advice(output))
        snippet = f"gradgate.check({replay}, case={entry.case_id!r})"
        stored = {one.name: StoredInput(one) for one in found.inputs}
        return finding_of(
            found,
            stored,
            {},
            kernel.mode_of(entry.op, found.attributes),
            snippet,
            [*notes, *entry.diagnosis],
        )

    left_out = [*reference.left_out, *kernel.left_out]
    if (
        not example.shares_state
        and isinstance(function, torch.nn.Module)
        and any(one.requires_grad for one in function.parameters())
    ):
        left_out.append(
            "the gradients of the kernel's parameters, since the reference is no module"
        )
    if options.order > 0 and not has_gradient:
        left_out.append("any gradient, since the reference has none")
    kept = [one.name for one in example.inputs if one.keeps_values and fuzz]
    notes = [f"checked only with the example's {', '.join(kept)}"] * bool(kept) + notes_of(runner)
    return result_of(outcome, read_finding, notes, left_out), kernel.first_error

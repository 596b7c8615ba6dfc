"""Fuzzes a user's function against a reference of their own, or an op of the catalogue."""

import importlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from . import _options
from ._catalogue_check import check_op
from ._constraints import Extent
from ._options import Options, Path
from ._results import CheckError, CheckResult
from ._signature import name_of


def check(
    function: Callable[..., Any] | Path,
    op: str | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    inputs: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    fuzz: bool = True,
    backward: bool | Callable[..., Any] = True,
    order: int = 1,
    framework: str | None = None,
    device: Any = None,
    dtypes: Any = None,
    shape: Sequence[Extent] | None = None,
    shapes: str | None = None,
    sizes: Mapping[str, Extent] | None = None,
    attributes: Mapping[str, Any] | None = None,
    contiguous: bool = False,
    overwrites: Sequence[str] = (),
    level: str | None = None,
    cases: int | None = None,
    time: float | None = None,
    seed: int | None = None,
    arithmetic: str = "stepwise",
    products: str = "exact",
    functions: str = "accurate",
    atomics: bool = False,
    strict: bool = False,
    shrink: bool = True,
    isolate: bool = False,
    timeout: float = 10,
    case: str | None = None,
    out: Path | None = None,
    baseline: Path | None = None,
    update_baseline: bool = False,
    raise_exception: bool = True,
) -> CheckResult:
    """Checks a function, and its backward through autograd, with bounds that are derived.

    Given a reference, the function takes the same arguments as that. Every output is judged, and
    the gradient of every floating-point input and of a module's parameters.

    Given an op, it takes the op's inputs in order and its attributes by name, as `gradgate explain`
    lists them or as PyTorch names them. An attribute that it has no parameter for stays at its
    default. An optional input is also tried as None if that is its parameter's default, and is left
    out if it has none. Further members of a tuple are judged as the op's further outputs.

    Args:
        function: With a reference, it may also be the path of a plugin.
        reference: A plain PyTorch function or module that says what the function should compute.
        inputs: The reference's arguments. They are the first case, and the model for the others.
        kwargs: Its keyword arguments.
        fuzz: False for those inputs alone.
        backward: False for the forward alone, or a function of the upstream gradient and then the
            forward's arguments that returns a gradient for each input.
        order: 2 for the double backward too.
        framework: "torch", "jax" or "numpy". By default that of the inputs; for an op "torch", or
            "numpy" given a backward.
        device: By default that of the inputs, or the CPU.
        dtypes: One type or several, by name or as the framework's own. By default that of the
            inputs, or float32. A mapping gives inputs, or an op's outputs, their own.
        shape: Of the first input. Each extent is a number, a range, a list, or None for any.
        shapes: Names for the axes of the leading inputs, as in "B H L E, B H L E". Axes of one
            name are equal. A number stands for itself, "_" for any extent and "..." for any axes.
        sizes: The extents that those axes, or the op's own, may have.
        attributes: An op's attributes and settings to pin, each to one value or a list of choices.
        contiguous: Whether to generate dense, aligned tensors only.
        overwrites: The inputs that the function may destroy, and "dy" for upstream gradients.
        level: "quick", "standard" or "deep". It and the seed default to pytest's options.
        cases: For each direction and type. By default the level's, or as many as time allows.
        time: Seconds for the whole call. Cases are then fitted to the function's speed.
        arithmetic: The loosest class accepted in 16-bit types: "wide", "stepwise" or "narrow".
        products: What products may use: any of "tf32", "fp8", "winograd" and "fft", with commas.
        functions: "fast" accepts a GPU's approximate functions.
        atomics: Whether repeated calls may differ in their rounding.
        strict: Whether imprecise results fail too.
        shrink: False reports each failure as it was first met.
        isolate: Whether to run the function in a process of its own, which may crash or hang.
        timeout: The seconds that one call of a plugin or an isolated function may take.
        case: A finding's case id, to run in place of generated cases.
        out: A folder for the HTML report, results.json and the failing cases.
        baseline: A file of known failures, which do not fail the check.
        update_baseline: Whether to record this check's failures there.

    Raises:
        CheckError: It does not conform, or something could not be checked.
    """
    __tracebackhide__ = True  # For pytest.
    if callable(op):
        raise TypeError(
            f"the second argument is an op's name; for a function, write reference={name_of(op)}, "
            "and give its arguments as inputs=(x, ...)"
        )
    if (op is None) == (reference is None) or not isinstance(op, str | None):
        raise TypeError("give either an op's name or reference=FUNCTION")
    if not isinstance(backward, bool) and not callable(backward):
        raise TypeError(f"backward is {backward!r}; write True, False or a function")
    for name, value, kinds, example in (
        ("attributes", attributes, Mapping, '{"eps": 1e-6}'),
        ("kwargs", kwargs, Mapping, '{"dim": -1}'),
        ("shape", shape, tuple | list, '(None, 128), or name the axes in shapes="B D"'),
        ("overwrites", overwrites, str | tuple | list | set, '["dy"]'),
        ("time", time, Real, "30, in seconds"),
        ("timeout", timeout, Real, "10, in seconds"),
        ("cases", cases, Integral, "100"),
        ("seed", seed, Integral, "1"),
        ("level", level, str, '"quick", "standard" or "deep"'),
        ("arithmetic", arithmetic, str, '"wide", "stepwise" or "narrow"'),
        ("products", products, str, '"tf32", or "tf32,winograd" for several'),
        ("functions", functions, str, '"fast"'),
        ("case", case, str, "finding.case"),
        ("out", out, str | os.PathLike, '"results"'),
        ("baseline", baseline, str | os.PathLike, '"baseline.json"'),
    ):
        if value is not None and not isinstance(value, kinds):
            raise TypeError(f"{name} is {value!r}; write it as {name}={example}")
    if order not in (1, 2) or order == 2 and not backward:
        raise ValueError(f"order is {order!r}, and must be 1, or 2 with a backward")
    if update_baseline and baseline is None:
        raise ValueError("update_baseline needs a baseline")
    options = Options(
        backward=backward,
        order=order if backward else 0,
        framework=framework,
        device=device,
        dtypes=dtypes,
        shape=shape,
        shapes=shapes,
        sizes=sizes,
        contiguous=contiguous,
        overwrites=[overwrites] if isinstance(overwrites, str) else overwrites,
        level=_options.host.level if level is None else level,
        cases=cases,
        time=time,
        seed=_options.host.seed if seed is None else seed,
        arithmetic=arithmetic,
        products=products,
        functions=functions,
        atomics=atomics,
        strict=strict,
        shrink=shrink,
        isolate=isolate,
        timeout=timeout,
        case=case,
        out=out,
        baseline=baseline,
        update_baseline=update_baseline,
    )
    options = _options.host.complete(options)
    if op is not None:
        if not callable(function):
            raise TypeError(f"function is {function!r}, which cannot be called")
        if inputs is not None or kwargs is not None or not fuzz:
            raise TypeError("inputs, kwargs and fuzz go with a reference, and not with an op")
        result, error = check_op(function, op, attributes or {}, options)
    else:
        if not callable(reference) or not (
            callable(function) or isinstance(function, str | os.PathLike)
        ):
            name, value = (
                ("function", function) if callable(reference) else ("reference", reference)
            )
            raise TypeError(f"{name} is {value!r}, which cannot be called")
        if attributes:
            raise TypeError("attributes go with an op; a reference takes kwargs")
        session = importlib.import_module("._reference.session", __package__)  # It needs PyTorch.
        result, error = session.check_against(function, reference, inputs, kwargs, fuzz, options)
    _options.host.note(options)
    for text in result.left_out if result else ():
        warnings.warn(f"gradgate did not judge {text}", stacklevel=2)
    if result and result.findings and not fuzz:
        warnings.warn(
            f"gradgate found an imprecise result: {result.findings[0].message}", stacklevel=2
        )
    if raise_exception and not result:
        raise CheckError(result) from error
    return result

"""Holds any function's gradient against finite differences."""

import dataclasses
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from . import _engine
from ._call import exception_text
from ._nesting import holds, leaves_of
from ._problems import Array, Place, Problem, Refusal, is_jax_array, is_torch_tensor, owner_of
from ._results import GradcheckError, GradcheckResult, WrongElement
from ._signature import name_of

# Options of torch.autograd.gradcheck. Steps and tolerances are derived, so these have no effect.
IGNORED_OPTIONS = {
    *("eps", "atol", "rtol", "nondet_tol", "fast_mode", "masked"),
    *("check_undefined_grad", "check_grad_dtypes"),
}
# These ask for other checks, so passing without them would be a false green.
FIXED_OPTIONS = {
    "check_backward_ad": True,
    "check_forward_ad": False,
    "check_batched_grad": False,
    "check_batched_forward_grad": False,
}


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    backward: Callable[..., Any] | None = None,
    order: int = 1,
    seed: int = 0,
    call_budget: int = 0,
    raise_exception: bool = True,
    **torch_options: Any,
) -> GradcheckResult:
    """Checks the gradient of func(*inputs), and names the wrong elements.

    It takes what torch.autograd.gradcheck takes, in any floating-point type. The inputs choose the
    framework: PyTorch tensors that require a gradient, JAX arrays, or NumPy arrays with a backward.
    Arguments and results may be nested, and a module's parameters are checked too.

    Args:
        inputs: One tensor, or a tuple of arguments of any kind.
        backward: For NumPy. It takes the upstream gradient of each result and then func's
            arguments, and returns a gradient for each argument, each nested as its own value is.
        order: 2 for the double backward too, at a random upstream gradient.
        call_budget: No further refinement starts after this many calls of func. 0 chooses by size.

    Raises:
        GradcheckError: The gradient is wrong, or some of it could not be confirmed.
    """
    __tracebackhide__ = True  # For pytest.
    for name, value in torch_options.items():
        if name not in IGNORED_OPTIONS | FIXED_OPTIONS.keys():
            raise TypeError(f"gradcheck has no option {name!r}")
        if name in FIXED_OPTIONS and bool(value) != FIXED_OPTIONS[name]:
            raise NotImplementedError(f"{name}={value!r}: only reverse mode is checked")
    if not 0 <= seed < 1 << 64:
        raise ValueError(f"seed is {seed}, and not from 0 to 2^64 - 1")
    if order not in (1, 2):
        raise ValueError(f"order is {order!r}, and not 1 or 2")
    if call_budget < 0:
        raise ValueError(f"call_budget is {call_budget}, and cannot be negative")
    arguments = list(inputs) if isinstance(inputs, tuple | list) else [inputs]
    problem = problem_of(func, arguments, backward)
    result, errors = solve(problem, name_of(func), seed, call_budget)
    if order == 2 and result:
        random = numpy.random.default_rng(seed)
        upstream = [
            Array(random.standard_normal(one.values.shape), one.dtype)
            for one in problem.forward(problem.point)
        ]
        second, errors = solve(problem.second_order(upstream), name_of(func), seed, call_budget)
        result = dataclasses.replace(
            second, message=f"In the second order: {second.message}", left_out=result.left_out
        )
    if raise_exception and not result:
        raise GradcheckError(result) from (errors[0] if result.cause == "threw" else None)
    return result


def solve(
    problem: Problem, name: str, seed: int, call_budget: int
) -> tuple[GradcheckResult, list[Exception]]:
    """The result, and the first exception that the function raised."""
    errors: list[Exception] = []
    try:
        with _engine.started("gradcheck") as engine:
            task = {"seed": seed, "call_budget": call_budget}
            engine.send("task", {"point": pack(problem.point, problem.inputs), **task})
            request, reader = engine.receive()
            while request != "result":
                point = unpack(reader.read("arrays"))
                arrays, exception = [], ""
                try:
                    if request == "forward":
                        arrays = pack(problem.forward(point), problem.outputs)
                    else:
                        arrays = pack(problem.backward(point, unpack(reader.read("arrays"))), [])
                except Exception as error:
                    errors, exception = errors or [error], exception_text(error)
                engine.send("reply", {"arrays": arrays, "exception": exception})
                request, reader = engine.receive()
    except Refusal as refusal:
        raise refusal.args[0] from None
    finally:
        problem.restore()
    return read_result(reader.read("result"), problem, name), errors


def is_torch_module(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def has_jax_leaves(value: Any) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and any(map(is_jax_array, jax.tree.leaves(value)))


def problem_of(
    func: Callable[..., Any], arguments: list[Any], backward: Callable[..., Any] | None
) -> Problem:
    # What else they hold is refused by name, once the framework is known.
    given = [*(leaf.value for leaf in leaves_of(arguments)), owner_of(func)[0]]
    if backward is not None:
        module = "numpy"
    elif any(map(is_torch_tensor, given)):
        module = "pytorch"
    elif any(map(is_jax_array, given)):
        module = "jax"
    elif any(holds(one, is_torch_tensor) or is_torch_module(one) for one in given):
        module = "pytorch"
    elif any(holds(one, is_jax_array) for one in given) or has_jax_leaves(given):
        module = "jax"
    else:
        raise TypeError("inputs holds no PyTorch tensor or JAX array, and there is no backward")
    kind = importlib.import_module(f"._problems.{module}", __package__).Function
    problem: Problem = kind(func, arguments, backward) if backward else kind(func, arguments)
    if not problem.point:
        raise ValueError("no input is a floating-point tensor that takes a gradient")
    return problem


def pack(arrays: Sequence[Array], places: Sequence[Place]) -> list[dict[str, Any]]:
    """The engine knows only the differentiated arrays, so its messages need their names."""
    labels = [place.label for place in places] + [""] * len(arrays)
    return [
        {
            "values": one.values.tobytes(),
            "shape": one.values.shape,
            "dtype": one.dtype,
            "name": label,
        }
        for one, label in zip(arrays, labels, strict=False)
    ]


def unpack(arrays: Sequence[Any]) -> list[Array]:
    return [Array(numpy.frombuffer(one.values).reshape(one.shape), one.dtype) for one in arrays]


def index_of(element: int, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(int(one) for one in numpy.unravel_index(element, shape))


def read_result(result: Any, problem: Problem, name: str) -> GradcheckResult:
    def located(one: Any) -> WrongElement:
        place = problem.inputs[one.input]
        index = index_of(one.element, problem.point[one.input].values.shape)
        numbers = one.backward, one.differences, one.uncertainty
        if one.output < 0:
            return WrongElement(place.number, index, None, None, *numbers, place.path)
        output = problem.outputs[one.output]
        at = index_of(one.output_element, problem.output_shapes[one.output])
        return WrongElement(
            place.number, index, output.number, at, *numbers, place.path, output.path
        )

    wrong = tuple(map(located, result.wrong_elements))
    notes = [f"not checked: {one}" for one in problem.left_out]
    if result.verdict == "inconclusive":
        notes.append(
            "where differences cannot resolve it, as in 16 bits, "
            f"gradgate.check({name}, reference=PLAIN_FUNCTION, inputs=...) judges each element"
        )
    return GradcheckResult(
        verdict=result.verdict,
        cause=result.cause,
        wrong_elements=wrong,
        confirmed=sum(one.confirmed for one in result.inputs),
        nonsmooth=sum(one.nonsmooth for one in result.inputs),
        unresolved=sum(one.unresolved for one in result.inputs),
        resolution=max((one.resolution for one in result.inputs), default=0.0),
        message="\n".join([result.message, *notes]),
        snippet=problem.snippet(name, wrong[0]) if wrong else "",
        left_out=tuple(problem.left_out),
    )

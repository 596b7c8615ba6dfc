"""The frameworks' own kernels as backends. Each module has an Adapter, made from a device's name.

An adapter computes nothing itself. It declines what the framework has no kernel for or defines
otherwise, and refuses an invalid call only where the framework's public function would never pass
it on, or gives it a meaning of its own.
"""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from .._call import Call, decline_if
from .._stopwatch import Clock, wall_clock

# It takes the attributes, and then the op's inputs. One that is left out has shape [0].
Kernel = Callable[..., Any]
Kernels = Mapping[str, Kernel]
Attributes = SimpleNamespace

GRAD = "_grad"
DEVICE_COPY = "device_copy"  # No op: `bench` measures a device's bandwidth with it.


def require(condition: object, rule: str) -> None:
    if not condition:
        raise ValueError(rule)


def optional(tensor: Any) -> Any:
    return None if tuple(tensor.shape) == (0,) else tensor


def differentiated(call: Call) -> list[int]:
    """Among the forward's inputs, those that a backward's outputs dNAME are the gradients of."""
    names = ["x" if one.name in ("saved", "y") else one.name for one in call.inputs[1:]]
    return [names.index(output.name.removeprefix("d")) for output in call.outputs]


def reduced_axes(given: Attributes, x: Any) -> tuple[int, ...]:
    return tuple(given.axes or range(len(x.shape)))


def from_output(given: Attributes) -> bool:
    return getattr(given, "saved_tensor", "input") == "output"


def takes_output(kernel: Kernel) -> Kernel:
    def backward(given: Attributes, dy: Any, y: Any) -> Any:
        decline_if(not from_output(given), "the framework's backward takes y")
        return kernel(dy, y)

    return backward


def results_of(call: Call, kernel: Callable[[], Any], clock: Clock = wall_clock) -> Any:
    """A kernel that must first set something up gives a function, and then only that is timed."""
    results = kernel()
    if not callable(results) and not call.stopwatch.repeats:
        return results
    return call.stopwatch.measure(results if callable(results) else kernel, clock)

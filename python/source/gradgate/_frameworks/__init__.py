"""How operands become each framework's tensors, and how each takes a gradient."""

import abc
import contextlib
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numpy import array, float64  # The name numpy is that of a module here.
from numpy.typing import NDArray

from .._call import Call, Operand, WrongResultError, WrongTypeError

Function = Callable[..., Any]

MODULES = {"torch": "pytorch", "jax": "jax", "numpy": "numpy"}


def require_type_and_shape(dtype: str, shape: Sequence[int], output: Operand) -> None:
    """A copy would convert and broadcast, and so hide the fault."""
    if (dtype, tuple(shape)) != (output.dtype, output.shape):
        raise (WrongTypeError if tuple(shape) == output.shape else WrongResultError)(
            f"gave {output.name} as {dtype} {list(shape)}, "
            f"and not as {output.dtype} {list(output.shape)}"
        )


class Framework(abc.ABC):
    name: str
    device_name: str
    description: str  # Its version and device.
    imports: str  # What a snippet begins with.
    grad_modes: tuple[str, ...] = ()  # To draw from, simplest first; some more often than others.

    def __reduce__(self) -> tuple[Any, ...]:
        return open_framework, (self.name, self.device_name)

    @property
    def survives_fork(self) -> bool:
        return self.name != "jax" and self.device_name == "cpu"

    def prepare_child(self) -> None:
        """In a process that was forked to run the function."""

    def has(self, dtype: str) -> bool:
        return True

    def allows_tf32(self, op: str) -> bool:
        """By a switch of its own."""
        return False

    @abc.abstractmethod
    def load(self, operand: Operand) -> Any:
        """With the operand's own strides, if the framework's tensors have any."""

    def finish(self, loaded: Sequence[Any], operands: Sequence[Operand]) -> None:
        """Lets the engine see what a call did to inputs that were copied to a device."""

    def store(self, result: Any, operand: Operand) -> None:
        dtype = self.dtype_of(result)
        if dtype is None:
            raise WrongResultError(f"gave {type(result).__name__} for {operand.name}")
        require_type_and_shape(dtype, result.shape, operand)
        self.copy(result, operand)

    @abc.abstractmethod
    def dtype_of(self, value: Any) -> str | None:
        """None for anything but one of its tensors."""

    @abc.abstractmethod
    def copy(self, result: Any, operand: Operand) -> None: ...

    def values_of(self, tensor: Any) -> NDArray[float64]:
        return array(tensor, float64)

    def checking(self) -> contextlib.AbstractContextManager[None]:
        """Surrounds a whole check."""
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def watching(self, call: Call | None, may_compile: bool) -> Iterator[None]:
        """Surrounds each use of the function, and adds to the damage of a call that is judged."""
        yield

    def compilations(self) -> int:
        """A count that rises with each."""
        return 0

    def is_refused_compilation(self, error: Exception) -> bool:
        return False

    def forward(
        self, function: Function, inputs: Sequence[Any], wanted: Sequence[int], grad_mode: str
    ) -> Any:
        """Its result, where the inputs at the wanted places require a gradient."""
        return function(*inputs)

    def forward_source(self, call: str, wanted: Sequence[str], grad_mode: str) -> list[str]:
        """Lines that end with its result in a variable of that name."""
        return [f"result = {call}"]

    def writable_copy(self, tensor: Any) -> Any:
        """For a kernel to destroy. It keeps the strides where it can, and passes gradients back."""
        return tensor

    @abc.abstractmethod
    def pull_back(
        self,
        function: Function,
        inputs: Sequence[Any],
        wanted: Sequence[int],
        upstreams: Sequence[Any],
    ) -> Sequence[Any]:
        """The gradients of the inputs at the wanted places, or None for one that has none.

        The function gives a result, or None, for each upstream gradient. Calls may be nested.
        """

    @abc.abstractmethod
    def tensor_source(self, values: str, dtype: str, strides: Sequence[int], offset: int) -> str:
        """An expression for a tensor, from one for its values as a NumPy array."""

    @abc.abstractmethod
    def gradient_source(self, call: str, wanted: Sequence[str], upstream: str) -> list[str]:
        """Lines that end with the gradients in a variable of that name."""


def open_framework(name: str, device: str) -> Framework:
    if name not in MODULES:
        raise ValueError(f"framework is {name!r}, and not one of {', '.join(MODULES)}")
    framework: Framework = importlib.import_module(f".{MODULES[name]}", __name__).Tensors(device)
    framework.name, framework.device_name = name, device
    return framework

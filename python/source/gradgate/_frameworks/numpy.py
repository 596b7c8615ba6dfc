from collections.abc import Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from .._call import Operand, decline_if
from . import Framework, Function


def is_known(dtype: str) -> bool:
    """Importing ml_dtypes, as JAX and TensorFlow do, adds bfloat16 and the smaller formats."""
    return dtype in numpy.sctypeDict


def view(operand: Operand) -> NDArray[Any]:
    decline_if(not is_known(operand.dtype), f"NumPy has {operand.dtype} only with ml_dtypes")
    dtype = numpy.dtype(operand.dtype)
    strides = [stride * dtype.itemsize for stride in operand.strides]
    return numpy.ndarray(operand.shape, dtype, operand.buffer, operand.start, strides)


class Tensors(Framework):
    description = f"NumPy {numpy.__version__}"
    imports = """\
import numpy


def strided(values, strides, offset):
    memory = numpy.zeros(offset + 1 + numpy.dot(values.shape, strides), values.dtype)[offset:]
    steps = numpy.multiply(strides, values.itemsize)
    array = numpy.ndarray(values.shape, values.dtype, memory, 0, steps)
    array[...] = values
    return array
"""

    def __init__(self, device: str) -> None:
        if device != "cpu":
            raise ValueError(f"device is {device!r}, and NumPy has only 'cpu'")

    def has(self, dtype: str) -> bool:
        return is_known(dtype)

    def load(self, operand: Operand) -> Any:
        return view(operand)

    def dtype_of(self, value: Any) -> str | None:
        return value.dtype.name if isinstance(value, numpy.ndarray | numpy.generic) else None

    def copy(self, result: Any, operand: Operand) -> None:
        view(operand)[...] = result

    def writable_copy(self, tensor: Any) -> Any:
        return tensor.copy(order="K")

    def pull_back(
        self,
        function: Function,
        inputs: Sequence[Any],
        wanted: Sequence[int],
        upstreams: Sequence[Any],
    ) -> Sequence[Any]:
        raise NotImplementedError("NumPy has no autograd; pass backward=FUNCTION or backward=False")

    def tensor_source(self, values: str, dtype: str, strides: Sequence[int], offset: int) -> str:
        array = f"{values}.astype('{dtype}')"
        return f"strided({array}, {tuple(strides)}, {offset})" if strides else array

    def gradient_source(self, call: str, wanted: Sequence[str], upstream: str) -> list[str]:
        return []

from collections.abc import Sequence
from typing import Any

import jax
import numpy

from .._call import Operand
from . import Framework, Function
from .numpy import view


class Tensors(Framework):
    imports = "import jax\nimport numpy\n"

    def __init__(self, device: str) -> None:
        platform, _, number = device.partition(":")
        self.device = jax.devices(platform)[int(number or 0)]
        self.description = f"JAX {jax.__version__}, {self.device.device_kind}"

    def has(self, dtype: str) -> bool:
        # Without jax_enable_x64, a 64-bit array would silently lose half its bits.
        return bool(jax.dtypes.canonicalize_dtype(dtype) == numpy.dtype(dtype))

    def load(self, operand: Operand) -> Any:
        # A copy, since JAX takes its arrays for immutable and the next case overwrites this one.
        return jax.device_put(view(operand).copy(), self.device)

    def dtype_of(self, value: Any) -> str | None:
        return str(value.dtype) if isinstance(value, jax.Array) else None

    def copy(self, result: Any, operand: Operand) -> None:
        view(operand)[...] = numpy.asarray(result)

    def gradients(
        self, function: Function, inputs: Sequence[Any], wanted: Sequence[int], upstream: Any
    ) -> Sequence[Any]:
        def of_wanted(*leaves: Any) -> Any:
            changed = dict(zip(wanted, leaves, strict=True))
            return function(*(changed.get(place, value) for place, value in enumerate(inputs)))

        return list(jax.vjp(of_wanted, *(inputs[place] for place in wanted))[1](upstream))

    def tensor_source(self, values: str, dtype: str, strides: Sequence[int], offset: int) -> str:
        return f"jax.numpy.asarray({values}, '{dtype}')"

    def gradient_source(self, call: str, wanted: Sequence[str], upstream: str) -> list[str]:
        names = ", ".join(wanted)
        return [f"gradients = jax.vjp(lambda {names}: {call}, {names})[1]({upstream})"]

from collections.abc import Sequence
from typing import Any

import jax
import numpy

from .._call import Operand
from .._modes import INFERENCE, TRAINING
from .._nesting import leaves_of, replaced
from . import Framework, Function
from .numpy import view


def vjp(function: Function, inputs: Sequence[Any], wanted: Sequence[int], **options: bool) -> Any:
    def of_wanted(*leaves: Any) -> Any:
        changed = dict(zip(wanted, leaves, strict=True))
        return function(*(changed.get(place, value) for place, value in enumerate(inputs)))

    return jax.vjp(of_wanted, *(inputs[place] for place in wanted), **options)


class Tensors(Framework):
    imports = "import jax\nimport numpy\n"
    grad_modes = (INFERENCE, TRAINING, TRAINING)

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

    def forward(
        self, function: Function, inputs: Sequence[Any], wanted: Sequence[int], grad_mode: str
    ) -> Any:
        if not wanted:
            return function(*inputs)
        traced = []

        def arrays_of(*given: Any) -> Any:
            """A result may also hold what JAX cannot return."""
            result = function(*given)
            arrays = [leaf for leaf in leaves_of(result) if isinstance(leaf.value, jax.Array)]
            traced.append((result, [leaf.keys for leaf in arrays]))
            # Only the first is differentiated, as in the backward.
            return [leaf.value for leaf in arrays[:1]], [leaf.value for leaf in arrays[1:]]

        first, _, others = vjp(arrays_of, inputs, wanted, has_aux=True)
        result, keys = traced[0]
        return replaced(result, dict(zip(keys, first + others, strict=True)))

    def forward_source(self, call: str, wanted: Sequence[str], grad_mode: str) -> list[str]:
        names = ", ".join(wanted)
        return [
            f"result = jax.vjp(lambda {names}: {call}, {names})[0]"
            if wanted
            else f"result = {call}"
        ]

    def pull_back(
        self,
        function: Function,
        inputs: Sequence[Any],
        wanted: Sequence[int],
        upstreams: Sequence[Any],
    ) -> Sequence[Any]:
        return list(vjp(function, inputs, wanted)[1](list(upstreams)))

    def tensor_source(self, values: str, dtype: str, strides: Sequence[int], offset: int) -> str:
        return f"jax.numpy.asarray({values}, '{dtype}')"

    def gradient_source(self, call: str, wanted: Sequence[str], upstream: str) -> list[str]:
        names = ", ".join(wanted)
        return [f"gradients = jax.vjp(lambda {names}: {call}, {names})[1]({upstream})"]

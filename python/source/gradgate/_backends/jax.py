"""JAX. Each call is compiled whole, as a model is, and a backward is jax.vjp's."""

import functools
from typing import Any

import jax
import numpy
from jax import lax, nn
from jax import numpy as jnp

from .._call import Call, Declaration, decline_if
from .._derivatives import gradient_of
from .._frameworks.jax import Tensors
from . import (
    DEVICE_COPY,
    GRAD,
    Attributes,
    Kernel,
    differentiated,
    from_output,
    optional,
    reduced_axes,
    require,
)

# Nearly every case has new shapes, and only its own calls share a compiled program.
MOST_PROGRAMS = 16


def convolution(given: Attributes, x: Any, weight: Any, bias: Any) -> Any:
    require(min(given.stride) > 0, "a stride must be positive")
    y = lax.conv_general_dilated(
        *(x, weight, given.stride, [(side, side) for side in given.padding]),
        rhs_dilation=given.dilation,
        feature_group_count=given.groups,
    )
    return y if optional(bias) is None else y + bias.reshape(y.shape[1], 1, 1)


def attention(given: Attributes, query: Any, key: Any, value: Any, mask: Any) -> Any:
    require(key.shape[2] == value.shape[2], "key and value must be equally long")
    decline_if(key.shape[3] != value.shape[3], "JAX's value is as wide as its key")
    decline_if(given.mask_kind != "none", "JAX gives a wholly masked row the mean, not 0")
    heads_third = (jnp.swapaxes(one, 1, 2) for one in (query, key, value))
    y = nn.dot_product_attention(*heads_third, scale=given.scale or None, is_causal=given.is_causal)
    return jnp.swapaxes(y, 1, 2)


def max_pool(given: Attributes, x: Any) -> Any:
    require(x.ndim == 4, "x must be [N, C, H, W]")
    decline_if(given.ceil_mode, "JAX's windows have no ceil_mode")
    return lax.reduce_window(
        *(x, -numpy.inf, lax.max, (1, 1, *given.kernel_size), (1, 1, *given.stride)),
        [(side, side) for side in (0, 0, *given.padding)],
        window_dilation=(1, 1, *given.dilation),
    )


def resize_bilinear(given: Attributes, x: Any) -> Any:
    require(x.ndim == 4, "x must be [N, C, H, W]")
    decline_if(given.align_corners, "JAX does not align corners")
    return jax.image.resize(x, (*x.shape[:2], *given.output_size), "linear", antialias=False)


def softplus(given: Attributes, x: Any) -> Any:
    decline_if((given.beta, given.threshold) != (1, 20), "JAX's softplus has no beta or threshold")
    return nn.softplus(x)


def reduction(function: Kernel) -> Kernel:
    return lambda a, x: function(x, reduced_axes(a, x), keepdims=a.keep_axes)


def plain(function: Kernel) -> Kernel:
    return lambda _, *inputs: function(*inputs)


FORWARDS: dict[str, Kernel] = {
    DEVICE_COPY: plain(jnp.copy),
    "softmax": lambda a, x: nn.softmax(x, a.axis),
    "log_softmax": lambda a, x: nn.log_softmax(x, a.axis),
    "logsumexp": reduction(nn.logsumexp),
    "matmul": plain(jnp.matmul),
    "conv2d": convolution,
    "scaled_dot_product_attention": attention,
    "max_pool2d": max_pool,
    "resize_bilinear": resize_bilinear,
    "relu": plain(nn.relu),
    "leaky_relu": lambda a, x: nn.leaky_relu(x, a.negative_slope),
    "elu": lambda a, x: nn.elu(x, a.alpha),
    "softplus": softplus,
    "hardswish": plain(nn.hard_swish),
    "sigmoid": plain(nn.sigmoid),
    "tanh": plain(jnp.tanh),
    "silu": plain(nn.silu),
    "gelu": lambda a, x: nn.gelu(x, a.approximate == "tanh"),
    "div": plain(jnp.divide),
    "pow": plain(jnp.power),
    "maximum": plain(jnp.maximum),
    "sum": reduction(jnp.sum),
    "mean": reduction(jnp.mean),
    "var": lambda a, x: jnp.var(x, reduced_axes(a, x), ddof=a.correction, keepdims=a.keep_axes),
    "amax": reduction(jnp.max),
    "prod": reduction(jnp.prod),
    "cumsum": lambda a, x: jnp.cumsum(x, a.axis),
}

# These take y, and JAX exposes no backward that does. gradgate.check reaches them.
MISSING = {"softmax_grad", "log_softmax_grad", "sigmoid_grad", "tanh_grad"}


class Adapter:
    def __init__(self, device: str) -> None:
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")  # Nothing declares TF32.
        self._tensors = Tensors(device)
        self.description = self._tensors.description
        self._program = functools.lru_cache(MOST_PROGRAMS)(self._compile)

    def _has(self, op: str, dtype: str) -> bool:
        if op == DEVICE_COPY:
            return bool(self._tensors.device.platform != "cpu")
        name = op.removesuffix(GRAD)
        if (name, dtype) == ("scaled_dot_product_attention", "float16"):
            return bool(self._tensors.device.platform != "cpu")  # It has no such product there.
        # Its softplus has no threshold, which shows in f64.
        return name in FORWARDS and op not in MISSING and (name, dtype) != ("softplus", "float64")

    def declare(self, op: str, dtype: str) -> Declaration | None:
        declared = Declaration(self._tensors.device.platform != "cpu", takes_mixed_types=False)
        return declared if self._has(op, dtype) else None

    def run(self, call: Call) -> None:
        decline_if(from_output(Attributes(**call.attributes)), "JAX's backward starts from x")
        wanted = tuple(differentiated(call)) if call.op.endswith(GRAD) else None
        shapes = tuple((one.dtype, one.shape) for one in call.inputs)
        program = self._program(call.op, tuple(call.attributes.items()), wanted, shapes)
        try:
            inputs = [self._tensors.load(operand) for operand in call.inputs]
            results = call.stopwatch.measure(lambda: jax.block_until_ready(program(*inputs)))
        except ValueError as error:
            decline_if("is not supported by" in str(error), str(error))
            raise
        for result, output in zip(results, call.outputs, strict=True):
            self._tensors.store(result, output)

    def _compile(self, op: str, attributes: Any, wanted: Any, _shapes: Any) -> Any:
        forward = functools.partial(FORWARDS[op.removesuffix(GRAD)], Attributes(**dict(attributes)))
        if wanted is None:
            return jax.jit(lambda *inputs: [forward(*inputs)])
        return jax.jit(gradient_of(self._tensors, lambda *inputs: [forward(*inputs)], [0], wanted))

"""TensorFlow, through its raw ops where it has them. Its tensors have no strides."""

import re
from collections.abc import Sequence
from typing import Any

import numpy
import tensorflow as tf

from .._call import Call, Declaration, Operand, decline_if
from .._frameworks import require_type_and_shape
from .._frameworks.numpy import view
from . import (
    GRAD,
    Attributes,
    Kernel,
    differentiated,
    optional,
    reduced_axes,
    require,
    results_of,
    takes_output,
)

raw = tf.raw_ops


def batch_norm_options(given: Attributes, x: Any) -> dict[str, Any]:
    require(len(x.shape) == len(given.data_format), "x does not fit data_format")
    decline_if(
        given.is_training and given.saved_statistic != "variance", "TensorFlow saves the variance"
    )
    return {name: getattr(given, name) for name in ("epsilon", "data_format", "is_training")}


def batch_norm(given: Attributes, x: Any, scale: Any, offset: Any, mean: Any, variance: Any) -> Any:
    results = raw.FusedBatchNormV3(
        **dict(x=x, scale=scale, offset=offset, mean=mean, variance=variance),
        **batch_norm_options(given, x),
        exponential_avg_factor=given.exponential_avg_factor,
    )
    return results[: 5 if given.is_training and 0 not in x.shape else 3]


def batch_norm_backward(
    given: Attributes, dy: Any, x: Any, scale: Any, mean: Any, variance: Any
) -> Any:
    return raw.FusedBatchNormGradV3(
        **dict(y_backprop=dy, x=x, scale=scale, reserve_space_1=mean, reserve_space_2=variance),
        **batch_norm_options(given, x),
        reserve_space_3=tf.zeros([0]),
    )[:3]


def channels_last(x: Any) -> Any:
    require(len(x.shape) == 4, "x must be [N, C, H, W]")
    decline_if(0 in x.shape, "TensorFlow's image kernels take no empty tensor")
    return tf.transpose(x, (0, 2, 3, 1))


def channels_first(y: Any) -> Any:
    return tf.transpose(y, (0, 3, 1, 2))


def image(kernel: Kernel) -> Kernel:
    """Its CPU kernels take channels last only."""
    return lambda a, *images: channels_first(kernel(a, *map(channels_last, images)))


def by_axis(pair: Sequence[int]) -> list[int]:
    return [1, *pair, 1]


def explicit_padding(given: Attributes) -> dict[str, Any]:
    if not any(given.padding):
        return {"padding": "VALID"}
    sides = [side for side in given.padding for _ in range(2)]
    return {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *sides, 0, 0]}


def convolution(given: Attributes, x: Any, weight: Any, bias: Any) -> Any:
    require(x.shape[1] == weight.shape[1] * given.groups, "weight does not fit x and groups")
    y = raw.Conv2D(
        input=channels_last(x),
        filter=tf.transpose(weight, (2, 3, 1, 0)),
        strides=by_axis(given.stride),
        dilations=by_axis(given.dilation),
        **explicit_padding(given),
    )
    return channels_first(y if optional(bias) is None else raw.BiasAdd(value=y, bias=bias))


def window(given: Attributes) -> dict[str, Any]:
    decline_if(given.ceil_mode, "TensorFlow's pooling has no ceil_mode")
    return {"ksize": by_axis(given.kernel_size), "strides": by_axis(given.stride)}


def max_window(given: Attributes) -> dict[str, Any]:
    decline_if(given.dilation != (1, 1), "TensorFlow's pooling has no dilation")
    return {**window(given), **explicit_padding(given)}


def average_window(given: Attributes) -> dict[str, Any]:
    decline_if(any(given.padding) or given.divisor_override, "TensorFlow has no such average")
    return {**window(given), "padding": "VALID"}


def max_pool_backward(given: Attributes, dy: Any, x: Any) -> Any:
    y = raw.MaxPool(input=x, **max_window(given))
    return raw.MaxPoolGrad(orig_input=x, orig_output=y, grad=dy, **max_window(given))


def bilinear_options(given: Attributes, x: Any) -> dict[str, Any]:
    return {"align_corners": given.align_corners, "half_pixel_centers": not given.align_corners}


def cross_entropy(given: Attributes, x: Any, target: Any, weight: Any) -> Any:
    decline_if(optional(weight) is not None or given.label_smoothing, "TensorFlow has no such loss")
    decline_if(given.ignore_index in target.numpy(), "TensorFlow ignores no class")
    decline_if(len(x.shape) != 2, "TensorFlow's classes are the last axis")
    return reduced(given, tf.nn.sparse_softmax_cross_entropy_with_logits(target, x))


def bce_with_logits(given: Attributes, x: Any, target: Any, *weights: Any) -> Any:
    decline_if(any(optional(one) is not None for one in weights), "TensorFlow has no such loss")
    decline_if(x.shape != target.shape, "TensorFlow's labels have the logits' shape")
    return reduced(given, tf.nn.sigmoid_cross_entropy_with_logits(target, x))


def reduced(given: Attributes, losses: Any) -> Any:
    return losses if given.reduction == "none" else getattr(tf, f"reduce_{given.reduction}")(losses)


def elu(given: Attributes, x: Any) -> Any:
    decline_if(given.alpha != 1, "TensorFlow's elu has no alpha")
    return raw.Elu(features=x)


def softplus(given: Attributes, x: Any) -> Any:
    decline_if(given.beta != 1, "TensorFlow's softplus has no beta")
    decline_if(numpy.any(x.numpy() >= given.threshold), "TensorFlow's softplus has no threshold")
    return raw.Softplus(features=x)


def leaky_slope(given: Attributes, x: Any) -> float:
    slope: float = given.negative_slope
    is_rounded = x.dtype == tf.float64 and float(numpy.float32(slope)) != slope
    decline_if(is_rounded, "TensorFlow's attributes are f32")
    return slope


def mirror_sides(given: Attributes, x: Any) -> list[Any]:
    decline_if(len(given.padding) > 2 * len(x.shape), "padding does not fit x")
    decline_if(0 in x.shape, "TensorFlow mirrors no empty tensor")
    pairs = numpy.reshape(given.padding, (-1, 2)).tolist()
    return [[0, 0]] * (len(x.shape) - len(pairs)) + list(pairs[::-1])


def matmul(_: Attributes, left: Any, right: Any) -> Any:
    decline_if(min(len(left.shape), len(right.shape)) < 2, "TensorFlow's matmul takes no vectors")
    return tf.matmul(left, right)


def reduction(name: str) -> Kernel:
    return lambda a, x: getattr(tf, f"reduce_{name}")(x, reduced_axes(a, x), a.keep_axes)


FORWARDS: dict[str, Kernel] = {
    "fused_batch_norm": batch_norm,
    "softmax": lambda a, x: tf.nn.softmax(x, a.axis),
    "log_softmax": lambda a, x: tf.nn.log_softmax(x, a.axis),
    "logsumexp": reduction("logsumexp"),
    "cross_entropy": cross_entropy,
    "bce_with_logits": bce_with_logits,
    "matmul": matmul,
    "conv2d": convolution,
    "max_pool2d": image(lambda a, x: raw.MaxPool(input=x, **max_window(a))),
    "avg_pool2d": image(lambda a, x: raw.AvgPool(value=x, **average_window(a))),
    "resize_bilinear": image(
        lambda a, x: raw.ResizeBilinear(images=x, size=a.output_size, **bilinear_options(a, x))
    ),
    "resize_nearest": image(lambda a, x: raw.ResizeNearestNeighbor(images=x, size=a.output_size)),
    "relu": lambda _, x: raw.Relu(features=x),
    "leaky_relu": lambda a, x: raw.LeakyRelu(features=x, alpha=leaky_slope(a, x)),
    "elu": elu,
    "softplus": softplus,
    "sigmoid": lambda _, x: raw.Sigmoid(x=x),
    "tanh": lambda _, x: raw.Tanh(x=x),
    "silu": lambda _, x: tf.nn.silu(x),
    "gelu": lambda a, x: tf.nn.gelu(x, a.approximate == "tanh"),
    "sum": reduction("sum"),
    "mean": reduction("mean"),
    "reflect_pad": lambda a, x: raw.MirrorPad(input=x, paddings=mirror_sides(a, x), mode="REFLECT"),
}

BACKWARDS: dict[str, Kernel] = {
    "max_pool2d": image(max_pool_backward),
    "avg_pool2d": image(
        lambda a, dy, x: raw.AvgPoolGrad(orig_input_shape=x.shape, grad=dy, **average_window(a))
    ),
    "resize_bilinear": image(
        lambda a, dy, x: raw.ResizeBilinearGrad(
            grads=dy, original_image=x, **bilinear_options(a, x)
        )
    ),
    "resize_nearest": image(
        lambda _, dy, x: raw.ResizeNearestNeighborGrad(grads=dy, size=x.shape[1:3])
    ),
    "relu": lambda _, dy, saved: raw.ReluGrad(gradients=dy, features=saved),
    "leaky_relu": lambda a, dy, x: raw.LeakyReluGrad(
        gradients=dy, features=x, alpha=leaky_slope(a, x)
    ),
    "elu": takes_output(lambda dy, y: raw.EluGrad(gradients=dy, outputs=y)),
    "softplus": lambda _, dy, x: raw.SoftplusGrad(gradients=dy, features=x),
    "sigmoid": takes_output(lambda dy, y: raw.SigmoidGrad(y=y, dy=dy)),
    "tanh": takes_output(lambda dy, y: raw.TanhGrad(y=y, dy=dy)),
    "reflect_pad": lambda a, dy, x: raw.MirrorPadGrad(
        input=dy, paddings=mirror_sides(a, x), mode="REFLECT"
    ),
}

# These take y, and TensorFlow has no kernel that does. gradgate.check reaches such backwards.
MISSING = {"softmax_grad", "log_softmax_grad"}

# Its bilinear resizing takes other types too, but always gives f32.
ONLY_TYPES = {
    "fused_batch_norm": ["float32", "float16", "bfloat16"],
    "resize_bilinear": ["float32"],
}

# How it says that an op has no kernel for a type or a setting.
NO_KERNEL = (tf.errors.NotFoundError, tf.errors.UnimplementedError)
STATED_LIMIT = "not in the list of allowed values|only support|not (yet )?support"


class Adapter:
    def __init__(self, device: str) -> None:
        if device != "cpu":
            raise LookupError("it runs only on the CPU, whose conventions the adapter knows")
        tf.config.set_visible_devices([], "GPU")
        self.description = f"TensorFlow {tf.__version__}, CPU"

    def declare(self, op: str, dtype: str) -> Declaration | None:
        name = op.removesuffix(GRAD)
        has_op = name in FORWARDS and op not in MISSING and dtype in ONLY_TYPES.get(name, [dtype])
        return Declaration(takes_mixed_types=False) if has_op else None

    def run(self, call: Call) -> None:
        try:
            inputs = [tf.constant(view(one).copy()) for one in call.inputs]
            results = results_of(call, lambda: self._results(call, inputs))
        except NO_KERNEL as error:
            raise NotImplementedError(error.message) from error
        except tf.errors.InvalidArgumentError as error:
            reason = error.message.rpartition("}} ")[2]
            decline_if(re.search(STATED_LIMIT, reason), reason)
            raise
        for result, output in zip(
            [results] if tf.is_tensor(results) else results, call.outputs, strict=False
        ):
            if result is not None:
                store(result, output)

    def _results(self, call: Call, inputs: list[Any]) -> Any:
        given, name = Attributes(**call.attributes), call.op.removesuffix(GRAD)
        if call.op == name:
            return FORWARDS[name](given, *inputs)
        if name == "fused_batch_norm":
            return batch_norm_backward(given, *inputs)
        dy, *inputs = inputs
        leaves = [inputs[place] for place in differentiated(call)]
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(leaves)
            y = FORWARDS[name](given, *inputs)
        require(dy.shape == y.shape, "dy must have y's shape")  # The tape would broadcast it.
        if name in BACKWARDS:
            return lambda: BACKWARDS[name](given, dy, *inputs)
        return lambda: tape.gradient(y, leaves, dy, unconnected_gradients="zero")


def store(result: Any, output: Operand) -> None:
    require_type_and_shape(result.dtype.name, result.shape, output)
    view(output)[...] = result.numpy()

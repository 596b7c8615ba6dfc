"""Pointwise ops, and those that make tensors. Each follows the formula that kernels use."""

import math
from collections.abc import Callable
from typing import Any

from .graph import LOWERINGS, Graph, Operand, UnsupportedReference, Value, lowers

for primitive in "exp expm1 log log1p sqrt tanh sigmoid erf sin cos atan floor".split():
    LOWERINGS[primitive] = lambda g, x, primitive=primitive: x.map(primitive)


def absolute(x: Value) -> Value:
    return x.graph.maximum(x, -x)


def sign(x: Value) -> Value:
    return (x > 0) - (x < 0)


def truncated(x: Value) -> Value:
    return x if x.is_whole else x.graph.where(x < 0, -(-x).map("floor"), x.map("floor"))


def either(a: Value, b: Value) -> Value:
    return ~(~a * ~b)


def is_nan(x: Value) -> Value:
    return ~x.equals(x)


def is_infinite(x: Value) -> Value:
    return absolute(x).equals(math.inf)


def clamp(g: Graph, x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    x = x if low is None else g.maximum(x, low)
    return x if high is None else g.minimum(x, high)


def scaled(g: Graph, x: Operand, factor: float) -> Value:
    return g.value(x) if factor == 1 else g.value(x) * factor


def power(g: Graph, x: Operand, exponent: Operand) -> Value:
    base = g.value(x)
    if isinstance(exponent, Value) or exponent not in (1, 2, 3, 0.5):
        is_whole = base.is_whole and g.value(exponent).is_whole
        return g.apply(
            "power", base, exponent, is_whole=is_whole and not g.results[0].is_floating_point()
        )
    if exponent == 0.5:
        return base.map("sqrt")
    return base if exponent == 1 else base * base if exponent == 2 else base * base * base


def quotient(g: Graph, a: Operand, b: Operand) -> Value:
    """A quotient of integers is exact, so that its floor is."""
    return g.apply("divide", a, b, is_whole=g.value(a).is_whole and g.value(b).is_whole)


@lowers("div")
def divide(g: Graph, a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return g.value(a) / b
    exact = quotient(g, a, b)
    return exact.map("floor") if rounding_mode == "floor" else truncated(exact.as_real())


@lowers("round")
def nearest(g: Graph, x: Value, decimals: int = 0) -> Value:
    """Ties go to even. Only comparisons follow x, so an exact x has an exact result."""
    y = scaled(g, x, 10.0**decimals)
    below = y.map("floor")
    middle = g.apply("divide", 2 * below + 1, 2, is_whole=True)
    is_odd = below - 2 * quotient(g, below, 2).map("floor")
    return scaled(g, below + g.where(y.equals(middle), is_odd, y > middle), 10.0**-decimals)


def arcsine(g: Graph, x: Value) -> Value:
    return 2 * (x / (1 + ((1 - x) * (1 + x)).map("sqrt"))).map("atan")


def with_sign_of(x: Value, odd_function: Callable[[Value], Value]) -> Value:
    """Unlike abs and sign, this keeps the slope at 0."""
    signs = 1 - 2 * (x < 0)
    return signs * odd_function(signs * x)


@lowers("atan2")
def angle_of(g: Graph, y: Value, x: Value) -> Value:
    is_flat = ~(absolute(x) < absolute(y))
    divisor = g.where(is_flat, x, y)
    angle = (g.where(is_flat, y, x) / g.where(divisor.equals(0), 1, divisor)).map("atan")
    half_turn = g.where(y < 0, -math.pi, math.pi)
    return g.where(is_flat, angle + g.where(x < 0, half_turn, 0), half_turn / 2 - angle)


@lowers("gelu")
def gelu(g: Graph, x: Value, approximate: str = "none") -> Value:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).map("tanh"))
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).map("erf"))


@lowers("elu")
def elu(g: Graph, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    # Kernels take exp(x) - 1 as well as expm1(x).
    negative = scaled(g, g.where(x > 0, 0, x), input_scale).map("exp") - 1
    return g.where(x > 0, scaled(g, x, scale), scaled(g, negative, alpha * scale))


def log_one_plus_exp(x: Value) -> Value:
    g, is_positive = x.graph, x > 0
    return g.where(is_positive, x, 0) + g.where(is_positive, -x, x).map("exp").map("log1p")


@lowers("softplus")
def softplus(g: Graph, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    z = scaled(g, x, beta)
    return g.where(z > threshold, x, scaled(g, log_one_plus_exp(z), 1 / beta))


def saving_error(logarithm: Value, shift: Value) -> Value:
    """Zero, with the error of a log-sum-exp that a kernel stores for its exp(x - lse)."""
    g = shift.graph
    parts = g.where(is_infinite(logarithm), 0, logarithm.map("detach")), shift
    # A backward may compute x again, and its errors then no longer cancel the shift's.
    stored = [
        g.apply("round", one, dtype=g.wide_dtype, order=order) for order, one in enumerate(parts)
    ]
    return (stored[0] - parts[0]) + (stored[1] - parts[1])


def saved_logarithm(sums: Value, shift: Value) -> Value:
    """log(sums), whose gradient has the saving error of that plus the shift."""
    logarithm = sums.map("log")
    finite = sums.graph.where(is_infinite(logarithm), 0, logarithm)
    return logarithm + saving_error(logarithm, shift) * (1 + finite - finite.map("detach"))


@lowers("logaddexp")
def log_add_exp(g: Graph, a: Value, b: Value) -> Value:
    largest = g.maximum(a, b).map("detach")
    shift = g.where(is_infinite(largest), 0, largest)
    return shift + saved_logarithm((a - shift).map("exp") + (b - shift).map("exp"), shift)


def bitwise(function: Callable[..., Value]) -> Callable[..., Any]:
    """On integers, these are computed by PyTorch for each case."""
    return (
        lambda g, *operands: function(*map(g.value, operands))
        if "bool" in str(g.results[0].dtype)
        else NotImplemented
    )


@lowers("arange")
def arange(g: Graph, start: float, end: float | None = None, step: float = 1) -> Value:
    steps = scaled(g, g.iota(g.shape[0]), step)
    return steps if end is None or start == 0 else steps + start


@lowers("native_dropout")
def dropout(g: Graph, x: Value, share: float, is_training: bool | None) -> Any:
    if share > 0 and is_training is not False:
        raise UnsupportedReference("dropout, which is random")
    return x, 1


LOGICAL: dict[str, Callable[..., Value]] = {
    "and": lambda a, b: ~either(~a, ~b),
    "or": either,
    "xor": lambda a, b: ~(~a).equals(~b),
    "not": lambda a: ~a,
}
for name, logical in LOGICAL.items():
    LOWERINGS["logical_" + name] = LOWERINGS["bitwise_" + name] = bitwise(logical)

FORMULAS: dict[str, Callable[..., Any]] = {
    "clone lift_fresh_copy _to_copy convert_element_type": lambda g, x, *_: x,
    "copy": lambda g, x, source, *_: source,
    "zeros zeros_like new_zeros zero _efficientzerotensor": lambda g, *_: 0,
    "ones ones_like new_ones": lambda g, *_: 1,
    "empty empty_like empty_strided empty_permuted new_empty new_empty_strided": lambda g,
    *_: math.nan,
    "full full_like fill": lambda g, x, value: value,
    "new_full": lambda g, x, size, value: value,
    "scalar_tensor": lambda g, value: value,
    "add": lambda g, a, b, alpha=1: scaled(g, b, alpha) + a,
    "sub": lambda g, a, b, alpha=1: a - scaled(g, b, alpha),
    "rsub": lambda g, a, b, alpha=1: b - scaled(g, a, alpha),
    "mul": lambda g, a, b: g.value(a) * b,
    "neg": lambda g, x: -x,
    "reciprocal": lambda g, x: 1 / x,
    "pow": power,
    "rsqrt": lambda g, x: 1 / x.map("sqrt"),
    "floor_divide": lambda g, a, b: divide(g, a, b, "floor"),
    "remainder": lambda g, a, b: a - b * divide(g, a, b, "floor"),
    "fmod": lambda g, a, b: a - b * divide(g, a, b, "trunc"),
    "ceil": lambda g, x: -(-x).map("floor"),
    "trunc": lambda g, x: truncated(x),
    "abs": lambda g, x: absolute(x),
    "sign sgn": lambda g, x: sign(x),
    "copysign": lambda g, a, b: g.where(g.value(b) < 0, -absolute(a), absolute(a)),
    "relu": lambda g, x: g.maximum(x, 0),
    "maximum clamp_min": lambda g, a, b: g.maximum(a, b),
    "minimum clamp_max": lambda g, a, b: g.minimum(a, b),
    "fmax": lambda g, a, b: g.where(is_nan(a), b, g.where(is_nan(b), a, g.maximum(a, b))),
    "fmin": lambda g, a, b: g.where(is_nan(a), b, g.where(is_nan(b), a, g.minimum(a, b))),
    "clamp": clamp,
    "hardtanh": lambda g, x, low=-1, high=1: clamp(g, x, low, high),
    "leaky_relu": lambda g, x, slope=0.01: g.where(x > 0, x, x * slope),
    "silu": lambda g, x: x * x.map("sigmoid"),
    "log_sigmoid_forward": lambda g, x: (-log_one_plus_exp(-x), math.nan),
    "exp2": lambda g, x: (x * math.log(2)).map("exp"),
    "log2": lambda g, x: x.map("log") / math.log(2),
    "log10": lambda g, x: x.map("log") / math.log(10),
    "erfc": lambda g, x: 1 - x.map("erf"),
    "tan": lambda g, x: x.map("sin") / x.map("cos"),
    "asin": arcsine,
    "acos": lambda g, x: math.pi / 2 - arcsine(g, x),
    "sinh": lambda g, x: (x.map("expm1") - (-x).map("expm1")) / 2,
    "cosh": lambda g, x: (x.map("exp") + (-x).map("exp")) / 2,
    "asinh": lambda g, x: with_sign_of(
        x, lambda a: (a + a * a / (1 + (1 + a * a).map("sqrt"))).map("log1p")
    ),
    "acosh": lambda g, x: (x + ((x - 1) * (x + 1)).map("sqrt")).map("log"),
    "atanh": lambda g, x: (x.map("log1p") - (-x).map("log1p")) / 2,
    "hypot": lambda g, a, b: (a * a + b * b).map("sqrt"),
    "angle": lambda g, x: g.where(x < 0, math.pi, 0),
    "eq": lambda g, a, b: a.equals(b),
    "ne": lambda g, a, b: ~a.equals(b),
    "lt": lambda g, a, b: a < b,
    "gt": lambda g, a, b: a > b,
    # As one comparison, which a gradient knows for a kink. A NaN then compares as true.
    "le": lambda g, a, b: ~(a > b),
    "ge": lambda g, a, b: ~(a < b),
    "isnan": lambda g, x: is_nan(x),
    "isinf": lambda g, x: is_infinite(x),
    "where": lambda g, condition, a, b: g.where(condition, a, b),
    "masked_fill": lambda g, x, mask, value: g.where(mask, value, x),
}
LOWERINGS.update({name: formula for names, formula in FORMULAS.items() for name in names.split()})

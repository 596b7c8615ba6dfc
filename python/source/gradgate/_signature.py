"""Matches a user's function to the inputs and attributes of an op."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy

Parameter = inspect.Parameter

# Kernels' names for attributes, beyond PyTorch's own.
OTHER_NAMES = {
    "causal": "is_causal",
    "sm_scale": "scale",
    "softmax_scale": "scale",
    "normalized_shape": "normalized_rank",
}
# Options that no op has, or only some. None of them is given a tensor.
OPTION_NAMES = {
    *("dim", "dims", "axis", "keepdim", "eps", "epsilon", "dtype", "device", "out", "inplace"),
    *("training", "dropout", "dropout_p", "window_size", "softcap", "size_average", "reduce"),
}
# The values that PyTorch writes as None.
UNSET = {
    **{"scale": 0, "divisor_override": 0, "padding_index": -1, "axes": ()},
    **{"min": -math.inf, "max": math.inf},
}


@dataclass(frozen=True)
class Op:
    name: str
    inputs: list[Any]  # Each has a name, is_optional, and the attribute that it is announced_by.
    attributes: dict[str, Any]  # With their defaults.
    settings: dict[str, Any]  # Choices that shape the inputs, which no function is told of.
    torch_names: dict[str, str]  # Those of the attributes, by PyTorch's.
    opt_in: set[str]  # The attributes that a function gets only by naming them.
    outputs: list[str]
    backward: str  # Empty if it has none.
    differentiated: dict[str, str]  # For each of the backward's outputs, an input.
    is_exact: bool  # Then a function returns all of its outputs, in order.

    @staticmethod
    def of(described: Any) -> "Op":
        signature = described.signature
        return Op(
            signature.name,
            signature.inputs,
            {one.name: one.default_value for one in signature.attributes},
            {one.name: one.default_value for one in described.settings},
            {one.torch_name: one.name for one in signature.attributes if one.torch_name},
            {one.name for one in signature.attributes if one.is_opt_in},
            [one.name for one in signature.outputs],
            described.backward,
            dict(zip(described.gradients, described.gradient_of, strict=True)),
            described.is_exact,
        )

    def usage(self) -> str:
        inputs = [one.name + "=None" * one.is_optional for one in self.inputs]
        attributes = [f"{name}={value!r}" for name, value in self.attributes.items()]
        return f"{self.name}({', '.join(inputs + attributes)})"


def is_autograd_apply(function: Callable[..., Any]) -> bool:
    owner = getattr(function, "__self__", None)
    return inspect.isclass(owner) and hasattr(owner, "setup_context")


def parameters_of(function: Callable[..., Any]) -> list[Parameter] | None:
    """None if it does not say, as a built-in function does not."""
    owner: Any = function.__self__ if is_autograd_apply(function) else function  # type: ignore[attr-defined]
    try:
        # A torch module is called through a wrapper that takes anything.
        parameters = list(inspect.signature(getattr(owner, "forward", owner)).parameters.values())
    except (TypeError, ValueError):
        return None
    if any(one.kind == Parameter.VAR_POSITIONAL for one in parameters):
        return None
    if owner is function:
        return parameters
    takes_context = owner.setup_context.__module__.startswith("torch.autograd")
    return parameters[takes_context:]


class Signature:
    """Inputs go to the parameters in order, and attributes to those of their names."""

    def __init__(self, function: Callable[..., Any], op: Op, leading: int = 0) -> None:
        """The leading parameters, such as a backward's upstream gradient, are not the op's."""
        self.function, self._op = function, op
        self.attributes: dict[str, Parameter] = {}  # Those that it is given.
        self.defaults: dict[str, Any] = {}  # Those that are left at its own default.
        self._idle: dict[str, Parameter] = {}  # Their parameters.
        self._is_apply = is_autograd_apply(function)
        if (parameters := parameters_of(function)) is None:
            # Every input that the op's default attributes use.
            names = [one.name for one in op.inputs if not one.announced_by]
            self._parameters = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in names]
            self._slots = self._parameters
            return
        self._parameters = [one for one in parameters[leading:] if one.kind != one.VAR_KEYWORD]
        slots = [one for one in self._parameters if not self._take_attribute(one)]
        if len(self._parameters) < len(parameters[leading:]):
            taken = {*self.attributes, *self._idle, *op.opt_in}
            others = [name for name in op.attributes if name not in taken]
            self.attributes |= {name: Parameter(name, Parameter.KEYWORD_ONLY) for name in others}
        # A tensor's default can only be None; any other belongs to an option of the function's own.
        self._match_inputs(
            [one for one in slots if one.default is None or one.default is one.empty]
        )

    def _take_attribute(self, parameter: Parameter) -> bool:
        op, default = self._op, parameter.default
        name = op.torch_names.get(parameter.name) or OTHER_NAMES.get(parameter.name, parameter.name)
        if parameter.name in op.attributes:
            name = parameter.name
        if name not in op.attributes or name in self.attributes | self._idle:
            return parameter.name == "enable_gqa"
        # A backward must give a gradient for each argument of apply, so that gets no further ones.
        is_given = parameter.name == name or default is None or parameter.name == "normalized_shape"
        if default is parameter.empty or is_given and not self._is_apply:
            self.attributes[name] = parameter
        else:
            self._idle[name] = parameter
            if default is not None:
                is_list = isinstance(op.attributes[name], tuple)
                self.defaults[name] = tuple(numpy.ravel(default).tolist()) if is_list else default
        return True

    def _match_inputs(self, slots: list[Parameter]) -> None:
        op = self._op
        # An optional input goes by its name. So does a weight, which PyTorch may take second.
        by_name = {
            one.name: slot
            for one in op.inputs
            for slot in slots
            if slot.name == one.name
            and (one.is_optional and slot.default is None or one.name == "weight")
        }
        options = [one for one in slots if one.name in OPTION_NAMES]
        rest = [one for one in slots if one.name not in {*by_name, *OPTION_NAMES}]
        self._slots = []
        for one in op.inputs:
            if one.name in by_name:
                self._slots.append(by_name[one.name])
            elif rest and not (self._is_apply and one.announced_by and rest[0].default is None):
                self._slots.append(rest.pop(0))
            else:
                break
        name = name_of(self.function)
        if missing := [one.name for one in op.inputs[len(self._slots) :] if not one.is_optional]:
            raise TypeError(f"{name} has no parameter for {missing[0]}; the op is {op.usage()}")
        if unknown := [one.name for one in rest + options if one.default is one.empty]:
            raise TypeError(
                f"{name} needs {unknown[0]}, and the op is {op.usage()}; "
                f"fix its value in a lambda, or with functools.partial({name}, {unknown[0]}=...)"
            )

    def pass_too(self, names: Iterable[str]) -> None:
        """Those that the user pins, whatever their defaults."""
        self.attributes |= {name: self._idle.pop(name) for name in names if name in self._idle}

    @property
    def input_count(self) -> int:
        return len(self._slots)

    def accepts_none(self, place: int) -> bool:
        return self._slots[place].default is None and not self._is_apply

    def _value_of(self, name: str, value: Any, shape: Sequence[int]) -> Any:
        """An attribute as PyTorch would write it. The shape is the first input's."""
        parameter = self.attributes[name]
        if parameter.name == "normalized_shape":
            return tuple(shape[len(shape) - value :])
        is_unset = name in UNSET and value == UNSET[name]
        if is_unset and parameter.default is None:
            return None
        if is_unset and name == "scale":
            return 1 / math.sqrt(shape[-1] or 1)
        return tuple(range(len(shape))) if is_unset and parameter.name == "dim" else value

    def arguments(
        self, inputs: Sequence[Any], attributes: Mapping[str, Any], shape: Sequence[int]
    ) -> tuple[list[Any], dict[str, Any]]:
        given = {slot.name: value for slot, value in zip(self._slots, inputs, strict=False)}
        for name, parameter in self.attributes.items():
            given[parameter.name] = self._value_of(name, attributes[name], shape)
        if any(one.name == "enable_gqa" for one in self._parameters):
            given["enable_gqa"] = True
        leading = [
            one for one in self._parameters if self._is_apply or one.kind == one.POSITIONAL_ONLY
        ]
        while leading and leading[-1].name not in given:
            leading.pop()
        return [given.pop(one.name, one.default) for one in leading], given

    def call(self, inputs: Sequence[Any], attributes: Mapping[str, Any], *leading: Any) -> Any:
        positional, keywords = self.arguments(inputs, attributes, inputs[0].shape)
        return self.function(*leading, *positional, **keywords)


def name_of(function: Callable[..., Any]) -> str:
    """As a snippet would call it."""
    name = getattr(function, "__name__", "")
    owner = getattr(function, "__self__", None)
    if inspect.isclass(owner):
        return f"{owner.__name__}.{name}"
    return name if name.isidentifier() else "function"

"""Matches a user's function to the inputs and attributes of an op."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Parameter = inspect.Parameter


@dataclass(frozen=True)
class Op:
    name: str
    inputs: list[Any]  # Each has a name, is_optional, and the attribute that it is announced_by.
    attributes: dict[str, Any]  # With their defaults.
    settings: dict[str, Any]  # Choices that shape the inputs, which no function is told of.
    torch_names: dict[str, str]  # Those of the attributes, by PyTorch's.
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
            [one.name for one in signature.outputs],
            described.backward,
            dict(zip(described.gradients, described.gradient_of, strict=True)),
            described.is_exact,
        )

    def usage(self) -> str:
        inputs = [one.name + "=None" * one.is_optional for one in self.inputs]
        attributes = [f"{name}={value!r}" for name, value in self.attributes.items()]
        return f"{self.name}({', '.join(inputs + attributes)})"


def parameters_of(function: Callable[..., Any]) -> list[Parameter] | None:
    """None if it does not say, as a built-in function or an autograd function's apply does not."""
    try:
        # A torch module is called through a wrapper that takes anything.
        parameters = list(
            inspect.signature(getattr(function, "forward", function)).parameters.values()
        )
    except (TypeError, ValueError):
        return None
    return None if any(one.kind == Parameter.VAR_POSITIONAL for one in parameters) else parameters


class Signature:
    """Inputs go to the parameters in order, and attributes to those of their names."""

    def __init__(self, function: Callable[..., Any], op: Op, leading: int = 0) -> None:
        """The leading parameters, such as a backward's upstream gradient, are not the op's."""
        self.function = function
        parameters = parameters_of(function)
        if parameters is None:
            # Every input that the op's default attributes use.
            names = [one.name for one in op.inputs if not one.announced_by]
            self._slots = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in names]
            self.attributes: list[str] = []
            return
        parameters = parameters[leading:]
        takes_any = any(one.kind == Parameter.VAR_KEYWORD for one in parameters)
        named = [one for one in parameters if one.kind != Parameter.VAR_KEYWORD]
        self.attributes = [
            name for name in op.attributes if takes_any or any(one.name == name for one in named)
        ]
        # A tensor's default can only be None; any other belongs to an option of the function's own.
        slots = [
            one
            for one in named
            if one.name not in op.attributes and (one.default is None or one.default is one.empty)
        ]
        self._slots = slots[: len(op.inputs)]
        missing = [one.name for one in op.inputs[len(slots) :] if not one.is_optional]
        unknown = [one.name for one in slots[len(op.inputs) :] if one.default is one.empty]
        if missing or unknown:
            problem = f"has no parameter for {missing[0]}" if missing else f"needs {unknown[0]}"
            raise TypeError(f"{name_of(function)} {problem}; the op is {op.usage()}")

    @property
    def input_count(self) -> int:
        return len(self._slots)

    def accepts_none(self, place: int) -> bool:
        return self._slots[place].default is None

    def arguments(
        self, inputs: Sequence[Any], attributes: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        positional, keywords = [], {name: attributes[name] for name in self.attributes}
        for slot, value in zip(self._slots, inputs, strict=False):
            if slot.kind == Parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                keywords[slot.name] = value
        return positional, keywords

    def call(self, inputs: Sequence[Any], attributes: Mapping[str, Any], *leading: Any) -> Any:
        positional, keywords = self.arguments(inputs, attributes)
        return self.function(*leading, *positional, **keywords)


def name_of(function: Callable[..., Any]) -> str:
    """As a snippet would call it."""
    name = getattr(function, "__name__", "")
    owner = getattr(function, "__self__", None)
    if inspect.isclass(owner):
        return f"{owner.__name__}.{name}"
    return name if name.isidentifier() else "function"

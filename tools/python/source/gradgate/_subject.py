"""A user's function as a backend, and the cases that it takes."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from ._call import Call, Operand, WrongResultError, decline_if
from ._frameworks import Framework
from ._signature import Op, Signature

Extent = int | range | None

MOST_ELEMENTS = 1 << 40


def extent_range(extent: Extent) -> range:
    if extent is None:
        return range(MOST_ELEMENTS + 1)
    allowed = range(extent, extent + 1) if isinstance(extent, int | numpy.integer) else extent
    if not isinstance(allowed, range):
        raise TypeError(f"shape holds {extent!r}, and not a number, a range or None")
    if not allowed or allowed.step < 0 or allowed[0] < 0 or allowed[-1] > MOST_ELEMENTS:
        raise ValueError(f"shape holds {extent!r}; extents must rise, from 0 to at most 2^40")
    return allowed


def attribute_choices(op: Op, given: Mapping[str, Any]) -> dict[str, list[Any]]:
    choices = {}
    for name, value in given.items():
        if name not in op.attributes:
            raise ValueError(f"{op.name} has no attribute {name!r}; it is {op.usage()}")
        several = isinstance(value, list)
        if several and isinstance(op.attributes[name], tuple):
            several = any(isinstance(item, Sequence) for item in value)
        choices[name] = [
            tuple(item) if isinstance(item, list) else item
            for item in (value if several else [value])
        ]
        if not choices[name]:
            raise ValueError(f"attribute {name} has no value to choose from")
    return choices


class Subject:
    def __init__(
        self,
        op: Op,
        framework: Framework,
        function: Callable[..., Any],
        backward: Callable[..., Any] | None,
        attributes: Mapping[str, Any],
        shape: Sequence[Extent] | None,
        has_atomics: bool,
    ) -> None:
        self.op = op
        self.framework = framework
        self.forward = Signature(function, op)
        self.backward = Signature(backward, op, leading=1) if backward else None
        self.shape = None if shape is None else [extent_range(extent) for extent in shape]
        self.first_error: Exception | None = None
        self._has_atomics = has_atomics

        taken = op.inputs[: self.forward.input_count]
        self.absent_inputs = [one.name for one in op.inputs[len(taken) :]]
        self.present_inputs = [
            one.name
            for place, one in enumerate(taken)
            if one.is_optional and not self.forward.accepts_none(place)
        ]
        free = self.forward.attributes + [name for one in taken for name in one.implied_attributes]
        self.pinned = {name: [value] for name, value in op.attributes.items() if name not in free}
        self.pinned.update(attribute_choices(op, attributes))

    def has(self, op: str, dtype: str) -> bool:
        return self.framework.has(dtype)

    def has_atomics(self, op: str) -> bool:
        return self._has_atomics

    def is_left_out(self, place: int, shape: Sequence[int]) -> bool:
        return self.op.inputs[place].is_optional and tuple(shape) == (0,)

    def run(self, call: Call) -> None:
        try:
            self._run(call)
        except (NotImplementedError, WrongResultError):
            raise
        except Exception as error:
            self.first_error = self.first_error or error
            raise

    def _run(self, call: Call) -> None:
        is_backward = call.op != self.op.name
        # A backward lacks the attributes that its result does not depend on.
        usual = self.op.attributes | {name: choices[0] for name, choices in self.pinned.items()}
        call = dataclasses.replace(call, attributes=usual | call.attributes)
        operands = call.inputs[is_backward:]
        # A backward that needs no input is not given one, and any of its gradient's shape will do.
        self._require_taken(call, operands or call.outputs)
        inputs = [
            None if self.is_left_out(place, operand.shape) else self.framework.load(operand)
            for place, operand in enumerate(operands or map(zeros_like, call.outputs))
        ]
        if is_backward:
            upstream = self.framework.load(call.inputs[0])
            self._run_backward(call, inputs, upstream)
            inputs = [upstream, *inputs][: len(call.inputs)]
        else:
            self.framework.store(self._result(inputs, call), call.outputs[0])
        self.framework.finish(inputs, call.inputs)

    def _require_taken(self, call: Call, operands: Sequence[Operand]) -> None:
        """Shrinking tries cases beyond what was generated."""
        for name, choices in self.pinned.items():
            decline_if(call.attributes[name] not in choices, f"{name} is pinned to another value")
        shape = operands[0].shape
        decline_if(
            self.shape is not None
            and not (len(shape) == len(self.shape) and all(map(range.count, self.shape, shape))),
            f"{operands[0].name} has a shape that was ruled out",
        )
        for one, operand in zip(self.op.inputs, operands, strict=False):
            decline_if(one.name in self.absent_inputs and not operand.is_absent, f"no {one.name}")
            decline_if(one.name in self.present_inputs and operand.is_absent, f"needs {one.name}")

    def _result(self, inputs: Sequence[Any], call: Call) -> Any:
        result = self.forward.call(inputs, call.attributes)
        return result[0] if isinstance(result, tuple | list) and result else result

    def _run_backward(self, call: Call, inputs: list[Any], upstream: Any) -> None:
        names = [one.name for one in self.op.inputs]
        places = [names.index(name) for name in self.op.differentiated]
        wanted = [place for place in places if inputs[place] is not None]
        if self.backward is None:
            gradients = self.framework.gradients(
                lambda *leaves: self._result(leaves, call), inputs, wanted, upstream
            )
        else:
            given = self.backward.call(inputs, call.attributes, upstream)
            listed = list(given) if isinstance(given, tuple | list) else [given]
            if len(listed) <= wanted[-1]:
                raise WrongResultError(f"gave no gradient for {names[wanted[-1]]}")
            gradients = [listed[place] for place in wanted]
        for place, gradient in zip(wanted, gradients, strict=True):
            self.framework.store(gradient, call.outputs[places.index(place)])


def zeros_like(operand: Operand) -> Operand:
    return dataclasses.replace(operand, buffer=memoryview(bytearray(len(operand.buffer))))

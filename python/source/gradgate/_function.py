"""A user's function as a backend, and the cases that it takes."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from ._call import (
    Call,
    Operand,
    WrongResultError,
    WrongTypeError,
    decline_if,
    exception_text,
    is_sticky,
)
from ._derivatives import Tensors, gradient_of
from ._frameworks import Framework
from ._frameworks.numpy import view
from ._modes import INFERENCE, Mode
from ._options import Options
from ._outputs import Match, Matcher, split_result
from ._signature import Op, Signature
from ._subject import Subject
from ._wire import REAL_TYPES

WIDEST_ELEMENT_BYTES = 8


def attribute_choices(op: Op, given: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Of the op's attributes, and of its settings, such as a convolution's kernel_size."""
    choices, usual = {}, op.attributes | op.settings
    for key, value in given.items():
        if (name := op.torch_names.get(key, key)) not in usual:
            settings = f", with the settings {', '.join(op.settings)}" * bool(op.settings)
            raise ValueError(f"{op.name} has no attribute {name!r}; it is {op.usage()}{settings}")
        if isinstance(usual[name], tuple) and isinstance(value, int):
            value = (value,) * max(len(usual[name]), 1)
        several = isinstance(value, list)
        if several and isinstance(usual[name], tuple):
            several = any(isinstance(item, Sequence) for item in value)
        choices[name] = [
            tuple(item) if isinstance(item, list) else item
            for item in (value if several else [value])
        ]
        if not choices[name]:
            raise ValueError(f"attribute {name} has no value to choose from")
    return choices


class CheckedFunction(Subject):
    SHARED = (
        *Subject.SHARED,
        *("matches", "modes_run", "outputs_stored", "unmatched", "returns_tuple", "autograd_error"),
    )

    def __init__(
        self,
        op: Op,
        framework: Framework,
        function: Callable[..., Any],
        attributes: Mapping[str, Any],
        options: Options,
    ) -> None:
        super().__init__(framework, options)
        backward, overwrites = options.backward, options.overwrites
        names = [one.name for one in op.inputs] + ["dy"]
        if unknown := [name for name in overwrites if name not in names]:
            raise ValueError(f"overwrites names {unknown[0]!r}, and not one of {', '.join(names)}")
        self._overwrites = overwrites
        self.op = op
        self.forward = Signature(function, op)
        self.backward = Signature(backward, op, leading=1) if callable(backward) else None
        self.uses_autograd = bool(backward) and not callable(backward)
        self.second_order: Any = None  # The reference for the double backward, if that is checked.
        self.matches: dict[str, dict[str, Match]] = {}  # By type, and then by output.

        # What the calls have shown.
        self.modes_run: set[tuple[str, Mode]] = set()  # With the op.
        self.outputs_stored: set[tuple[str, str]] = set()  # With the type.
        self.unmatched: dict[str, str] = {}  # The kind of each such member of the result, by path.
        self.returns_tuple = False  # Under autograd.
        self.autograd_error = ""  # Of a forward that is not meant for autograd.

        taken = op.inputs[: self.forward.input_count]
        self.absent_inputs = [one.name for one in op.inputs[len(taken) :]]
        self.present_inputs = [
            one.name
            for place, one in enumerate(taken)
            if one.is_optional and not self.forward.accepts_none(place)
        ]
        free = [*self.forward.attributes, *(one.announced_by for one in taken)]
        self.pinned = {name: [value] for name, value in op.attributes.items() if name not in free}
        self.pinned.update(attribute_choices(op, self.forward.defaults))
        self.pinned.update(given := attribute_choices(op, attributes))
        for signature in filter(None, (self.forward, self.backward)):
            signature.pass_too(given)

    def is_left_out(self, place: int, shape: Sequence[int]) -> bool:
        return self.op.inputs[place].is_optional and tuple(shape) == (0,)

    def mode_of(self, op: str, attributes: Mapping[str, Any], real: Sequence[str]) -> Mode:
        """real names the floating-point inputs that are given."""
        inputs = [name for name in real if name in self.op.differentiated.values()]
        return Mode.of(attributes, op != self.op.name and self.backward is None, inputs)

    def run(self, call: Call) -> None:
        if call.op != self.op.name + "_grad_grad":
            with self.watching(call):
                return self._run(call)
        types = call.inputs[-len(self.op.inputs) :]
        refusal = self.second_order.record(call.attributes, types)["refusal"]
        decline_if(refusal, refusal)
        with self.watching(call):
            self._run_second_order(call)

    def compare(self, call: Call, matcher: Matcher) -> Mode:
        """Shows the matcher one call, whose outputs hold the reference's values."""
        call, inputs, mode = self._prepare(call)
        members = {}
        for leaf in split_result(self._forward(call, inputs, mode)[0])[1]:
            if (dtype := self.framework.dtype_of(leaf.value) or "") in REAL_TYPES:
                members[leaf.path] = dtype, self.framework.values_of(leaf.value)
        right = {one.name: view(one).astype(numpy.float64) for one in call.outputs[1:]}
        matcher.add(members, right, math.prod(call.inputs[0].shape))
        return mode

    def _prepare(self, call: Call) -> tuple[Call, list[Any], Mode]:
        """The call with every attribute, the forward's inputs, and the mode."""
        # A backward lacks the attributes that its result does not depend on.
        usual = self.op.attributes | {name: choices[0] for name, choices in self.pinned.items()}
        call = dataclasses.replace(call, attributes=usual | call.attributes)
        # A backward that needs no input is not given one, and any of its gradient's shape will do.
        operands = call.inputs[call.op != self.op.name :] or list(map(zeros_like, call.outputs))
        self._require_taken(call, operands)
        inputs = [
            None if self.is_left_out(place, operand.shape) else self.framework.load(operand)
            for place, operand in enumerate(operands)
        ]
        real = [
            one.name
            for one, operand, value in zip(self.op.inputs, operands, inputs, strict=False)
            if value is not None and "float" in operand.dtype
        ]
        return call, inputs, self.mode_of(call.op, call.attributes, real)

    def _run(self, call: Call) -> None:
        call, inputs, mode = self._prepare(call)
        if call.op == self.op.name:
            result, mode = self._forward(call, inputs, mode)
            self._store_outputs(call, result)
        else:
            upstream = self.framework.load(call.inputs[0])
            self._run_backward(call, inputs, upstream, mode)
            inputs = [upstream, *inputs][: len(call.inputs)]
        self.framework.finish(inputs, call.inputs)
        self.modes_run.add((call.op, mode))

    def _require_taken(self, call: Call, operands: Sequence[Operand]) -> None:
        """A replayed case may be one that was made for another function."""
        for name, choices in self.pinned.items():
            is_other = name in self.op.attributes and call.attributes[name] not in choices
            decline_if(is_other, f"{name} is pinned to another value")
        for one, operand in zip(self.op.inputs, operands, strict=False):
            decline_if(one.name in self.absent_inputs and not operand.is_absent, f"no {one.name}")
            decline_if(one.name in self.present_inputs and operand.is_absent, f"needs {one.name}")

    def _own(self, inputs: Sequence[Any]) -> list[Any]:
        """With copies of those that the function may destroy."""
        return [
            self.framework.writable_copy(value)
            if value is not None and one.name in self._overwrites
            else value
            for one, value in zip(self.op.inputs, inputs, strict=False)
        ]

    def _place_of(self, name: str) -> int:
        return [one.name for one in self.op.inputs].index(name)

    def _forward(self, call: Call, inputs: Sequence[Any], mode: Mode) -> tuple[Any, Mode]:
        """Its result, and the mode that gave it."""

        def function(*given: Any) -> Any:
            return self.forward.call(self._own(given), call.attributes)

        wanted = [self._place_of(name) for name in mode.requires_grad]
        try:
            return self.framework.forward(function, inputs, wanted, mode.grad_mode), mode
        except Exception as error:
            is_final = is_sticky(error) or self.framework.is_refused_compilation(error)
            if self.uses_autograd or not wanted or is_final:
                raise
            # Nobody said that it works under autograd, but it must work without.
            reason = exception_text(error)
        result = function(*inputs)
        self.autograd_error = self.autograd_error or reason
        return result, Mode(INFERENCE, (), ())

    def _store_outputs(self, call: Call, result: Any) -> None:
        first, further = split_result(result)
        try:
            self.framework.store(first, call.outputs[0])
        except WrongTypeError as error:
            option = {call.outputs[0].name: self.framework.dtype_of(first)}
            advice = f"; if that is meant, add {option} to dtypes" * (not self.op.is_exact)
            raise WrongResultError(f"{error}{advice}") from None
        members = {leaf.path: leaf.value for leaf in further}
        matches = self.matches.get(call.dtype, {})
        if self.op.is_exact:
            matches = {name: Match(f"[{place}]", "") for place, name in enumerate(self.op.outputs)}
        for path in members.keys() - {one.path for one in matches.values()}:
            dtype = self.framework.dtype_of(members[path])
            self.unmatched.setdefault(path, dtype or type(members[path]).__name__)

        asked = [output for output in call.outputs[1:] if math.prod(output.shape) > 0]
        for output in asked:
            value: Any = members.get(matches[output.name].path)
            is_tensor = self.framework.dtype_of(value) is not None
            decline_if(value is None or is_tensor and 0 in value.shape, f"it gave no {output.name}")
            # Axes of extent 1 are often kept, and rows flattened.
            if is_tensor and math.prod(value.shape) == math.prod(output.shape):
                value = value.reshape(output.shape)
            self.framework.store(value, output)
        self.outputs_stored.update((call.dtype, output.name) for output in asked)

    def _run_backward(self, call: Call, inputs: list[Any], upstream: Any, mode: Mode) -> None:
        outputs = {self._place_of(self.op.differentiated[one.name]): one for one in call.outputs}
        wanted = [place for place in outputs if inputs[place] is not None]
        decline_if(not wanted, "every input that is given is frozen")
        gradients = self._gradient(call, wanted)(upstream, *inputs)
        self._store_gradients(gradients, [outputs[place] for place in wanted], mode)

    def _gradient(self, call: Call, wanted: Sequence[int]) -> Tensors:
        def forward(*given: Any) -> list[Any]:
            result = self.forward.call(self._own(given), call.attributes)
            self.returns_tuple = isinstance(result, tuple | list)
            return [split_result(result)[0]]

        def backward(upstream: Any, *inputs: Any) -> list[Any]:
            assert self.backward is not None
            given = self.backward.call(self._own(inputs), call.attributes, upstream)
            listed = list(given) if isinstance(given, tuple | list) else [given]
            if len(listed) <= wanted[-1]:
                raise WrongResultError(f"gave no gradient for {self.op.inputs[wanted[-1]].name}")
            return [listed[place] for place in wanted]

        gradient = backward if self.backward else gradient_of(self.framework, forward, [0], wanted)
        if "dy" not in self._overwrites:
            return gradient
        return lambda upstream, *inputs: gradient(self.framework.writable_copy(upstream), *inputs)

    def _store_gradients(
        self, gradients: Sequence[Any], outputs: Sequence[Operand], mode: Mode
    ) -> None:
        for gradient, output in zip(gradients, outputs, strict=True):
            if gradient is None:  # Autograd means zeros, which are judged as any values are.
                self.without_gradient.add((output.name, mode))
                gradient = self.framework.load(zeros_like(output))
            self.framework.store(gradient, output)

    def _run_second_order(self, call: Call) -> None:
        first = len(call.inputs) - len(self.op.inputs) - 1  # The place of dy.
        inner, inputs, mode = self._prepare(dataclasses.replace(call, inputs=call.inputs[first:]))
        places = [self._place_of(one.name.removeprefix("dd")) for one in call.inputs[:first]]
        kept = [index for index, place in enumerate(places) if inputs[place] is not None]
        wanted = [places[index] for index in kept]
        upstreams = [self.framework.load(call.inputs[index]) for index in [*kept, first]]
        again = [0, *(1 + place for place in wanted)]
        second = gradient_of(
            self.framework, self._gradient(inner, wanted), range(len(wanted)), again
        )
        outputs = [call.outputs[0], *(call.outputs[1 + index] for index in kept)]
        self._store_gradients(second(*upstreams, *inputs), outputs, mode)


def zeros_like(operand: Operand) -> Operand:
    if not operand.is_sparse:
        return dataclasses.replace(operand, buffer=memoryview(bytearray(len(operand.buffer))))
    # Its strides span gigabytes, so this one is dense.
    shape = operand.shape
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    memory = memoryview(bytearray(WIDEST_ELEMENT_BYTES * max(math.prod(shape), 1)))
    return dataclasses.replace(operand, strides=strides, buffer=memory, start=0, is_sparse=False)

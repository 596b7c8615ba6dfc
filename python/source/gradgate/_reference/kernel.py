"""A user's kernel as the backend for their reference's ops."""

from collections.abc import Sequence
from typing import Any

import torch

from .._call import Call, Operand, WrongResultError, decline_if, is_sticky
from .._derivatives import Tensors, gradient_of
from .._frameworks import Framework
from .._frameworks.pytorch import view, whole_buffer
from .._function import zeros_like
from .._modes import INFERENCE, Mode
from .._nesting import leaves_of
from .._options import Options
from .._subject import Subject
from .example import Example, dtype_of
from .recording import Reference


def operand_like(name: str, tensor: Any) -> Operand:
    dense = tensor.cpu().contiguous()
    memory = bytearray(dense.reshape(-1).view(torch.uint8).numpy().tobytes()) + bytes(8)
    return Operand(
        name, dtype_of(dense), tuple(dense.shape), dense.stride(), memoryview(memory), 0, False
    )


class Kernel(Subject):
    SHARED = (*Subject.SHARED, "ops", "left_out")

    def __init__(
        self,
        function: Any,
        example: Example,
        reference: Reference,
        framework: Framework,
        options: Options,
    ) -> None:
        super().__init__(framework, options)
        backward, overwrites = options.backward, options.overwrites
        self._function, self._backward = function, backward if callable(backward) else None
        self._example, self._reference = example, reference
        self.ops: list[str] = []  # By order.
        self.left_out: dict[str, None] = {}

        names = [one.name for one in example.inputs]
        upstreams = ["d" + one.name for one in reference.outputs if one.has_gradient]
        if unknown := [name for name in overwrites if name not in [*names, *upstreams, "dy"]]:
            raise ValueError(
                f"overwrites names {unknown[0]!r}, and not one of {', '.join(names + upstreams)}"
            )
        self._overwritten = {*overwrites, *(upstreams if "dy" in overwrites else ())}
        self._overwritten |= {
            names[one.input] for one in reference.outputs if one.input is not None
        }

    def mode_of(self, op: str, attributes: dict[str, Any]) -> Mode:
        names = [one.name for one in self._example.inputs if one.has_gradient]
        frozen = attributes.get("frozen")
        flags = {
            f"{name}.requires_grad": name == names[0] if frozen == "others" else name != frozen
            for name in names
        }
        return Mode.of(attributes | flags, op != self.ops[0] and self._backward is None, names)

    def _own(self, name: str, tensor: Any) -> Any:
        return self.framework.writable_copy(tensor) if name in self._overwritten else tensor

    def _forward(self, *tensors: Any) -> list[Any]:
        """Its outputs, in the reference's order."""
        given = [
            self._own(one.name, tensor)
            for one, tensor in zip(self._example.inputs, tensors, strict=True)
        ]
        result, after = self._example.call(self._function, given, True)
        found = {
            leaf.keys: leaf for leaf in leaves_of(result) if self.framework.dtype_of(leaf.value)
        }
        outputs = self._reference.outputs
        wanted = [one.keys for one in outputs if one.input is None]
        keys = wanted if all(one in found for one in wanted) else list(found)[: len(wanted)]
        if len(keys) < len(wanted):
            raise WrongResultError(
                f"gave {type(result).__name__}, "
                f"with {len(found)} of the reference's {len(wanted)} tensors"
            )
        for extra in found.keys() - keys:
            self.left_out[f"result{found[extra].path}, which the reference does not return"] = None
        return [found[one].value for one in keys] + [
            after[one.input] for one in outputs if one.input is not None
        ]

    def _gradient(self, wanted: Sequence[int]) -> Tensors:
        outputs = [
            (place, one.name)
            for place, one in enumerate(self._reference.outputs)
            if one.has_gradient
        ]
        derived = gradient_of(
            self.framework, self._forward, [place for place, _ in outputs], wanted
        )

        def gradient(*given: Any) -> Sequence[Any]:
            upstreams = [
                self._own("d" + name, one) for (_, name), one in zip(outputs, given, strict=False)
            ]
            inputs = given[len(outputs) :]
            if self._backward is None:
                # A checkpointed backward runs the module again.
                with self._example.state_in(self._function, inputs, True):
                    return derived(*upstreams, *inputs)
            own = [
                self._own(one.name, tensor)
                for one, tensor in zip(self._example.inputs, inputs, strict=True)
            ]
            args, kwargs = self._example.arguments(own)
            result = self._backward(
                upstreams[0] if len(upstreams) == 1 else tuple(upstreams), *args, **kwargs
            )
            listed = [leaf.value for leaf in leaves_of(result)]
            return [listed[place] if place < len(listed) else None for place in wanted]

        return gradient

    def given_gradients(self) -> list[int]:
        """The places of the inputs that it gives one for, on the example."""
        inputs = self._example.inputs
        wanted = [place for place, one in enumerate(inputs) if one.has_gradient]
        try:
            loaded = [self.framework.load(operand_like(one.name, one.tensor)) for one in inputs]
            with self.framework.watching(None, may_compile=True):
                results = zip(self._forward(*loaded), self._reference.outputs, strict=True)
                upstreams = [result for result, one in results if one.has_gradient]
                given = self._gradient(wanted)(*upstreams, *loaded)
        except Exception:
            return []
        return [place for place, one in zip(wanted, given, strict=True) if one is not None]

    def _reference_shapes(self, call: Call) -> Any:
        operands = call.inputs[-len(self._example.inputs) :]
        return self._reference.output_shapes([view(one, whole_buffer(one)) for one in operands])

    def note_error(self, call: Call, error: Exception) -> None:
        is_invalid = not is_sticky(error) and self._reference_shapes(call) is None
        decline_if(is_invalid, "the reference raises on these values")
        super().note_error(call, error)

    def run(self, call: Call) -> None:
        if self._reference.must_run_first:
            own = self._reference_shapes(call)
            decline_if(own is None, "the reference raises on these values")
            decline_if(
                own != self._reference.usual_shapes(call.inputs[-len(self._example.inputs) :]),
                "the shapes of the results depend on the values",
            )
        with self.watching(call):
            self._run(call)

    def _run(self, call: Call) -> None:
        inputs, order = self._example.inputs, self.ops.index(call.op)
        loaded = [self.framework.load(one) for one in call.inputs]
        mode = self.mode_of(call.op, call.attributes)
        wanted = [
            place
            for place, one in enumerate(inputs)
            if one.has_gradient and (order == 0 or self._backward or one.name not in mode.frozen)
        ]
        if order == 0:
            required = [place for place in wanted if inputs[place].name in mode.requires_grad]
            results = self.framework.forward(
                self._forward, loaded, required, mode.grad_mode if required else INFERENCE
            )
        elif order == 1:
            results = self._gradient(wanted)(*loaded)
        else:
            count = len(loaded) - len(inputs) - len(wanted)  # Of the first gradient's upstreams.
            again = [*range(count), *(count + place for place in wanted)]
            results = gradient_of(
                self.framework, self._gradient(wanted), range(len(wanted)), again
            )(*loaded)
        for result, output in zip(results, call.outputs, strict=True):
            if result is None:  # Autograd means zeros, which are judged as any values are.
                self.without_gradient.add(output.name)
                result = self.framework.load(zeros_like(output))
            self.framework.store(result, output)
        self.framework.finish(loaded, call.inputs)

"""Turns a reference into the engine's graphs, one for each set of shapes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .._call import exception_text
from .._nesting import Keys, leaves_of
from .._problems.pytorch import history
from .._tracing.graph import UnsupportedReference
from .._tracing.recorder import Recorder
from .example import Example, dtype_of


@dataclass(frozen=True)
class Output:
    name: str
    has_gradient: bool
    keys: Keys = ()  # Its place in the result,
    input: int | None = None  # unless it is an input that the reference writes to.


class Trace:
    """One call of a function under the recorder."""

    def __init__(self, dtype: str, tensors: Sequence[Any], gradients: Sequence[bool]) -> None:
        self.recorder = Recorder(getattr(torch, dtype))
        self._gradients = gradients
        with torch.enable_grad():
            # Not leaves, so that the function may write to them.
            self.inputs = [
                one.detach()
                .requires_grad_(has_gradient)
                .clone(memory_format=torch.contiguous_format)
                for one, has_gradient in zip(tensors, gradients, strict=True)
            ]
        self._values = [self.recorder.add_input(one) for one in self.inputs]
        self._dtypes = list(map(dtype_of, self.inputs))

    def run(self, function: Callable[[list[Any]], Any]) -> Any:
        with self.recorder.recording():
            return function(self.inputs)

    def limit_of(self, place: int) -> int:
        return self.recorder.graph.limits.get(1 << place, 0)

    def has_changed(self, place: int, tensor: Any) -> bool:
        return self.recorder.value_of(tensor).node != place

    def text(self, names: Sequence[str], outputs: Sequence[Output], results: Sequence[Any]) -> str:
        def port(name: str, dtype: str, value: Any, has_gradient: bool) -> dict[str, Any]:
            return {"name": name, "dtype": dtype, "view": value.spec(), "gradient": has_gradient}

        described = zip(names, self._dtypes, self._values, self._gradients, strict=True)
        return self.recorder.graph.text(
            [port(*one) | {"limit": self.limit_of(place)} for place, one in enumerate(described)],
            [
                port(one.name, dtype_of(result), self.recorder.value_of(result), one.has_gradient)
                for one, result in zip(outputs, results, strict=True)
            ],
        )


def tensor_of(sent: Any) -> Any:
    dtype = getattr(torch, sent.type.dtype)
    flat = (
        torch.frombuffer(sent.data, dtype=dtype) if len(sent.data) else torch.empty(0, dtype=dtype)
    )
    return flat.reshape(sent.type.shape)


def recording(text: str = "", refusal: str = "", is_for_one_case: bool = False) -> dict[str, Any]:
    return {"graph": text, "refusal": refusal, "is_for_one_case": is_for_one_case}


def refuse_custom_gradients(results: Sequence[Any]) -> None:
    for node in history(results) | {one.grad_fn for one in results}:
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            name = node.name().removesuffix("Backward")
            raise UnsupportedReference(
                f"{name}, an autograd.Function; "
                "write it in plain ops, with detach() for a gradient of its own"
            )


class Reference:
    def __init__(self, function: Any, example: Example) -> None:
        """Records it on the example. That settles its outputs, and which inputs may vary."""
        self._function, self._example = function, example
        self.dtype = example.dtype
        self.left_out: list[str] = []
        inputs = example.inputs
        try:
            trace, result, after = self._trace_example()
            leaves = [leaf for leaf in leaves_of(result) if torch.is_tensor(leaf.value)]
            refuse_custom_gradients([leaf.value for leaf in leaves])
            self.outputs = [
                Output(
                    example.names.take(self._wish(leaf.keys, len(leaves))),
                    leaf.value.requires_grad and leaf.value.element_size() > 1,
                    leaf.keys,
                )
                for leaf in leaves
            ] + [
                Output(example.names.take(f"{one.name}_after"), False, input=place)
                for place, one in enumerate(inputs)
                if trace.has_changed(place, after[place])
            ]
        except UnsupportedReference as error:
            raise UnsupportedReference(f"the reference uses {error}") from None
        self.is_empty = not any(one.numel() for one in self._results(result, after))
        if not self.outputs:
            raise ValueError(
                f"the reference returns {type(result).__name__}, with no tensor, "
                "and writes to no input"
            )
        self.left_out += [
            f"result{leaf.path}, which is a Python number"
            for leaf in leaves_of(result)
            if isinstance(leaf.value, int | float)
        ]
        known = history(trace.inputs)
        shapes = sorted(
            list(node.variable.shape)
            for node in history(leaf.value for leaf in leaves) - known
            if hasattr(node, "variable")
        )
        if shapes and any(one.has_gradient for one in inputs):
            self.left_out.append(
                f"the gradients of the tensors of shape {', '.join(map(str, shapes[:4]))}"
                f"{', ...' * (len(shapes) > 4)} "
                "that the reference closes over; put them in inputs, or give two modules"
            )
        self._limits = [trace.limit_of(place) for place in range(len(inputs))]
        for place, one in enumerate(inputs):
            is_structured = (trace.recorder.read | trace.recorder.graph.structured) >> place & 1
            one.keeps_values |= bool(is_structured) and not one.tensor.is_floating_point()
        # Drawn values may be invalid, or give other shapes.
        self.must_run_first = self._is_for_one_case(trace) or any(
            not (
                one.keeps_values
                or limit
                or one.tensor.is_floating_point()
                or one.tensor.dtype == torch.bool
            )
            for one, limit in zip(inputs, self._limits, strict=True)
        )
        self._first: tuple[Trace, list[Any]] | None = trace, self._results(result, after)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_first": None}

    @staticmethod
    def _wish(keys: Keys, count: int) -> str:
        if count == 1:
            return "y"
        path = ".".join(map(str, keys))
        return path if isinstance(keys[0], str) else f"y{path}"

    def _trace(self, tensors: Sequence[Any]) -> tuple[Trace, Any, list[Any]]:
        inputs = self._example.inputs
        dtypes = {
            dtype_of(one.tensor): dtype_of(tensor)
            for one, tensor in zip(inputs, tensors, strict=True)
        }
        trace = Trace(
            dtypes.get(self.dtype, self.dtype), tensors, [one.has_gradient for one in inputs]
        )
        result, after = trace.run(lambda given: self._example.call(self._function, given, False))
        return trace, result, after

    def _trace_example(self) -> tuple[Trace, Any, list[Any]]:
        """PyTorch refuses some gradients, such as that of a loss's class weights."""
        inputs = self._example.inputs
        tensors = [one.tensor for one in inputs]
        try:
            return self._trace(tensors)
        except RuntimeError:
            wanted = [one for one in inputs if one.has_gradient]
        for one in wanted:
            one.has_gradient = False
        traced = self._trace(tensors)
        for one in wanted:
            try:
                one.has_gradient = True
                traced = self._trace(tensors)
            except RuntimeError:
                one.has_gradient = False
                self.left_out.append(f"the gradient of {one.name}, which the reference refuses")
        return traced

    def _is_for_one_case(self, trace: Trace) -> bool:
        return any(
            trace.recorder.read >> place & 1 and not one.keeps_values
            for place, one in enumerate(self._example.inputs)
        )

    def _results(self, result: Any, after: Sequence[Any]) -> list[Any]:
        found = {leaf.keys: leaf.value for leaf in leaves_of(result) if torch.is_tensor(leaf.value)}
        if list(found) != [one.keys for one in self.outputs if one.input is None]:
            raise ValueError("it returns other tensors than it does for the example")
        return [found[one.keys] if one.input is None else after[one.input] for one in self.outputs]

    def _stand_in(self, place: int, type_: Any) -> Any:
        """Valid values, for a graph that does not depend on them."""
        own, count = self._example.inputs[place].tensor, math.prod(type_.shape)
        if own.shape != type_.shape:
            flat = own.new_zeros(1) if self._limits[place] else own.flatten()[:count]
            own = flat.repeat(-(count // -max(len(flat), 1)))[:count].reshape(type_.shape)
        return own.to(getattr(torch, type_.dtype))

    def _on_device(self, tensors: Sequence[Any]) -> list[Any]:
        return [
            tensor.to(one.tensor.device)
            for one, tensor in zip(self._example.inputs, tensors, strict=True)
        ]

    def drop_gradient(self, place: int) -> None:
        self._example.inputs[place].has_gradient = False
        self._first = None

    def record(self, query: Any) -> dict[str, Any]:
        inputs = self._example.inputs
        types = [(one.dtype, one.shape) for one in query.types]
        is_example = not query.values and types == [
            (dtype_of(one.tensor), one.tensor.shape) for one in inputs
        ]
        try:
            if is_example and self._first:
                (trace, results), self._first = self._first, None
            else:
                tensors = list(map(tensor_of, query.values)) or [
                    self._stand_in(*one) for one in enumerate(query.types)
                ]
                trace, result, after = self._trace(self._on_device(tensors))
                results = self._results(result, after)
            text = trace.text([one.name for one in inputs], self.outputs, results)
        except Exception as error:
            return recording(refusal=f"the reference raises {exception_text(error)}")
        self.must_run_first |= self._is_for_one_case(trace)
        return recording(text, is_for_one_case=self._is_for_one_case(trace))

    def output_shapes(self, tensors: Sequence[Any]) -> list[tuple[int, ...]] | None:
        """None if it refuses these inputs."""
        try:
            with torch.no_grad():
                copies = [
                    one.clone(memory_format=torch.contiguous_format)
                    for one in self._on_device(tensors)
                ]
                results = self._results(*self._example.call(self._function, copies, False))
        except Exception:
            return None
        return [tuple(one.shape) for one in results]

    def usual_shapes(self, operands: Sequence[Any]) -> list[tuple[int, ...]] | None:
        """Those that the engine expects for inputs of these types."""
        return self.output_shapes([self._stand_in(*one) for one in enumerate(operands)])

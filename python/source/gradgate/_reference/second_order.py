"""The double backward of a catalogue op, judged by the graph of PyTorch's function for that op."""

from typing import Any

import torch

from .._backends import Attributes
from .._backends.pytorch import FORWARDS
from .._call import exception_text
from .._signature import Op
from .recording import Output, Trace, recording

FUNCTIONS = FORWARDS | {"dropout": lambda given, x, mask: x * mask / (1 - given.p)}


class CatalogueReference:
    def __init__(self, op: Op) -> None:
        if op.name not in FUNCTIONS or not op.backward:
            raise ValueError(f"order is 2, and {op.name} has no second derivative to check")
        self._op = op
        self._latest: tuple[str, dict[str, Any]] = "", {}

    def record(self, attributes: dict[str, Any], types: list[Any]) -> dict[str, Any]:
        given = {name: attributes[name] for name in self._op.attributes}
        key = repr([given, *((one.dtype, tuple(one.shape)) for one in types)])
        if key != self._latest[0]:
            self._latest = key, self._record(given, types)
        return self._latest[1]

    def _record(self, attributes: dict[str, Any], types: list[Any]) -> dict[str, Any]:
        def first_output(inputs: list[Any]) -> Any:
            result = FUNCTIONS[self._op.name](Attributes(**attributes), *inputs)
            result = result() if callable(result) else result
            return result if torch.is_tensor(result) else result[0]

        names = [one.name for one in self._op.inputs]
        tensors = [torch.zeros(one.shape, dtype=getattr(torch, one.dtype)) for one in types]
        trace = Trace(
            types[0].dtype, tensors, [name in self._op.differentiated.values() for name in names]
        )
        try:
            return recording(trace.text(names, [Output("y", True)], [trace.run(first_output)]))
        except Exception as error:
            return recording(refusal=exception_text(error))

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._call import Operand, decline_if
from . import Framework, Function


def whole_buffer(operand: Operand) -> Any:
    return torch.frombuffer(operand.buffer, dtype=getattr(torch, operand.dtype))


def view(operand: Operand, buffer: Any) -> Any:
    return buffer.as_strided(operand.shape, operand.strides, operand.start // buffer.element_size())


class Tensors(Framework):
    imports = """\
import numpy
import torch


def strided(values, strides, offset):
    places = offset + numpy.tensordot(strides, numpy.indices(values.shape), 1).ravel()
    memory = values.new_zeros(places.max(initial=offset) + 1)
    memory[places] = values.flatten()
    return memory.as_strided(values.shape, strides, offset)
"""

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        torch.empty(0, device=self.device)  # Says so now if there is no such device.
        if self.device.type == "cuda":
            hardware = torch.cuda.get_device_name(self.device)
        elif self.device.type == "cpu":
            hardware = f"CPU with {torch.backends.cpu.get_cpu_capability()}"
        else:
            hardware = device
        self.description = f"PyTorch {torch.__version__}, {hardware}"

    def has(self, dtype: str) -> bool:
        return hasattr(torch, dtype)

    def load(self, operand: Operand) -> Any:
        # The whole buffer moves, so that strides, alignment and guard bands are the same there.
        decline_if(operand.is_sparse and self.device.type != "cpu", "the buffer spans gigabytes")
        return view(operand, whole_buffer(operand).to(self.device))

    def finish(self, loaded: Sequence[Any], operands: Sequence[Operand]) -> None:
        for tensor, operand in zip(loaded, operands, strict=True):
            if tensor is not None and self.device.type != "cpu":
                buffer = whole_buffer(operand)
                buffer.copy_(tensor.detach().as_strided(buffer.shape, (1,), 0))

    def dtype_of(self, value: Any) -> str | None:
        return str(value.dtype).removeprefix("torch.") if torch.is_tensor(value) else None

    def copy(self, result: Any, operand: Operand) -> None:
        view(operand, whole_buffer(operand)).copy_(result.detach())

    def gradients(
        self, function: Function, inputs: Sequence[Any], wanted: Sequence[int], upstream: Any
    ) -> Sequence[Any]:
        return self.backward(function, inputs, wanted, upstream)()

    def backward(
        self, function: Function, inputs: Sequence[Any], wanted: Sequence[int], upstream: Any
    ) -> Callable[[], Sequence[Any]]:
        """Runs the forward now, and the backward whenever the result is called."""
        leaves = [inputs[place].requires_grad_() for place in wanted]
        with torch.enable_grad():
            result = function(*inputs)

        def gradients() -> Sequence[Any]:
            found = torch.autograd.grad(
                result, leaves, upstream, retain_graph=True, allow_unused=True
            )
            return [
                torch.zeros_like(leaf) if gradient is None else gradient
                for leaf, gradient in zip(leaves, found, strict=True)
            ]

        return gradients

    def wait(self) -> None:
        if self.device.type != "cpu":
            torch.get_device_module(self.device).synchronize()

    def tensor_source(self, values: str, dtype: str, strides: Sequence[int], offset: int) -> str:
        device = "" if self.device.type == "cpu" else f", device='{self.device}'"
        tensor = f"torch.tensor({values}, dtype=torch.{dtype}{device})"
        return f"strided({tensor}, {tuple(strides)}, {offset})" if strides else tensor

    def gradient_source(self, call: str, wanted: Sequence[str], upstream: str) -> list[str]:
        return [
            f"leaves = [{', '.join(f'{name}.requires_grad_()' for name in wanted)}]",
            f"gradients = torch.autograd.grad({call}, leaves, {upstream}, allow_unused=True)",
        ]

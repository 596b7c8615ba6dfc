import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy
import torch
from numpy.typing import NDArray

from .._call import Call, Operand, decline_if, dtype_name, is_sticky
from .._modes import INFERENCE, NO_GRAD, TRAINING
from . import Framework, Function, pytorch_compiler
from .pytorch_allocations import GuardedAllocations


def is_usable(dtype: str) -> bool:
    """PyTorch has names for int4 and uint4, and no kernel that takes them."""
    return hasattr(torch, dtype) and not dtype.endswith("int4")


def whole_buffer(operand: Operand) -> Any:
    decline_if(not is_usable(operand.dtype), f"PyTorch has no {operand.dtype}; pack it in uint8")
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
    grad_modes = (INFERENCE, INFERENCE, TRAINING, TRAINING, TRAINING, NO_GRAD)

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
        return is_usable(dtype)

    def allows_tf32(self, op: str) -> bool:
        backends: Any = torch.backends
        libraries = {"cuda": (backends.cuda, backends.cudnn), "cpu": (backends.mkldnn,) * 2}
        if self.device.type not in libraries:
            return False
        products, convolutions = libraries[self.device.type]
        is_convolution = op.startswith(("conv1d", "conv2d", "conv3d", "conv_transpose"))
        switch: Any = (
            getattr(convolutions, "conv", None)
            if is_convolution
            else getattr(products, "matmul", None)
        )
        if hasattr(switch, "fp32_precision"):
            return bool(switch.fp32_precision == "tf32")
        return bool(getattr(convolutions if is_convolution else switch, "allow_tf32", False))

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
        return dtype_name(value.dtype) if torch.is_tensor(value) else None

    def copy(self, result: Any, operand: Operand) -> None:
        view(operand, whole_buffer(operand)).copy_(result.detach().to_dense())

    def values_of(self, tensor: Any) -> NDArray[numpy.float64]:
        return numpy.array(tensor.detach().cpu().double().numpy())

    def prepare_child(self) -> None:
        torch.set_num_threads(1)  # OpenMP would wait for the parent's threads.

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        try:
            self.wait()
        except RuntimeError as error:
            raise RuntimeError(
                f"an earlier error has left {self.device} unusable in this process; "
                "isolate=True keeps one check from doing that to the next"
            ) from error
        pytorch_compiler.forget_if_full()
        try:
            yield
        finally:
            pytorch_compiler.forget_if_full()

    @contextlib.contextmanager
    def watching(self, call: Call | None, may_compile: bool) -> Iterator[None]:
        guards = GuardedAllocations(0 if call is None else call.poison)
        try:
            with pytorch_compiler.never_eager(may_compile), guards:
                yield
        except Exception as error:
            if not is_sticky(error):
                self.wait()  # It raises a sticky error that a library has reworded.
            raise
        if call is not None:
            call.damage.extend(guards.stray_writes())

    def compilations(self) -> int:
        return pytorch_compiler.graph_count()

    def is_refused_compilation(self, error: Exception) -> bool:
        return pytorch_compiler.REFUSAL in str(error)

    def forward(
        self, function: Function, inputs: Sequence[Any], wanted: Sequence[int], grad_mode: str
    ) -> Any:
        if grad_mode == INFERENCE:
            return function(*inputs)
        given = [
            one.detach().requires_grad_() if place in wanted else one
            for place, one in enumerate(inputs)
        ]
        with torch.set_grad_enabled(grad_mode == TRAINING):
            return function(*given)

    def forward_source(self, call: str, wanted: Sequence[str], grad_mode: str) -> list[str]:
        lines = [f"{name}.requires_grad_()" for name in wanted]
        if grad_mode == NO_GRAD:
            return [*lines, "with torch.no_grad():", f"    result = {call}"]
        return [*lines, f"result = {call}"]

    def writable_copy(self, tensor: Any) -> Any:
        if 0 in tensor.stride():
            return tensor.clone(memory_format=torch.contiguous_format)
        return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)

    def pull_back(
        self,
        function: Function,
        inputs: Sequence[Any],
        wanted: Sequence[int],
        upstreams: Sequence[Any],
    ) -> Sequence[Any]:
        is_nested = any(one.requires_grad for one in upstreams)
        leaves = [inputs[place].requires_grad_() for place in wanted]
        with torch.enable_grad():
            results = function(*inputs)
        # With some inputs frozen, a result may rightly depend on none of the others.
        pairs = [
            pair
            for pair in zip(results, upstreams, strict=True)
            if getattr(pair[0], "requires_grad", False)
        ]
        if not pairs:
            return [None] * len(wanted)
        results, weights = zip(*pairs, strict=True)
        try:
            return list(
                torch.autograd.grad(
                    results, leaves, weights, allow_unused=True, create_graph=is_nested
                )
            )
        except RuntimeError as error:
            decline_if("use_reentrant" in str(error), "a checkpoint needs use_reentrant=False")
            raise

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

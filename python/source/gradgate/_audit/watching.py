"""Records the distinct calls of a step, each with its inputs and its upstream gradients."""

import contextlib
import copy
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from .._nesting import Keys, leaves_of, replaced

MOST_KEPT_BYTES = 4 << 30
LIBRARIES = tuple(
    os.path.dirname(one) + os.sep for one in (torch.__file__, os.path.dirname(__file__))
)
# These compute nothing from their tensors' values.
NO_CALLS = {
    *("backward", "grad", "register_hook", "requires_grad_", "__get__", "__set__", "__repr__"),
    *("__format__", "__deepcopy__", "__reduce_ex__", "zero_", "fill_"),
    *(f"{name}_like" for name in "empty zeros ones full rand randn".split()),
    *(f"new_{name}" for name in "empty empty_strided zeros ones full tensor".split()),
}


@dataclass(frozen=True)
class Kept:
    """A tensor's memory on the host, and how it was seen."""

    memory: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device: Any
    requires_grad: bool

    @staticmethod
    def of(tensor: Any) -> "Kept":
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        span = 1 + sum((extent - 1) * stride for extent, stride in steps) if tensor.numel() else 0
        memory = tensor.detach().as_strided((span,), (1,)).to("cpu", copy=True)
        wants_gradient = tensor.requires_grad and torch.is_grad_enabled()
        return Kept(memory, tuple(tensor.shape), tensor.stride(), tensor.device, wants_gradient)

    def tensor(self, device: Any = None) -> Any:
        own = self.memory.to(device or self.device).as_strided(self.shape, self.strides)
        return own.detach().requires_grad_(self.requires_grad)


@dataclass
class RecordedCall:
    op: str
    kernel: Any
    reference: Any
    module: str
    source: str
    autocast: tuple[str, Any]  # The device's type, and None where it is off.
    count: int = 1
    refusal: str = ""
    arguments: Any = None  # (args, kwargs), without the tensors.
    tensors: dict[Keys, Kept] = field(default_factory=dict)
    outputs: dict[Keys, Any] = field(default_factory=dict)  # On the meta device.
    upstreams: dict[Keys, Kept] = field(default_factory=dict)

    def restored_arguments(self, device: Any = None) -> Any:
        """By default each tensor goes back to its own device."""
        return replaced(
            self.arguments, {keys: one.tensor(device) for keys, one in self.tensors.items()}
        )


def is_real(value: Any) -> bool:
    return torch.is_tensor(value) and bool(value.is_floating_point() or value.is_complex())


def is_dense(tensor: Any) -> bool:
    return bool(tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta)


def description_of(value: Any) -> Any:
    if not torch.is_tensor(value):
        return repr(value)
    layout = (value.shape, value.stride()) if is_dense(value) else value.layout
    return value.dtype, value.device, layout, value.requires_grad and torch.is_grad_enabled()


def source_line() -> str:
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(LIBRARIES):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def version_of(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


class Watcher(TorchFunctionMode):  # type: ignore[misc,unused-ignore]
    def __init__(self, references: Mapping[Any, Callable[..., Any]]) -> None:
        super().__init__()
        self._references = references
        self._calls: dict[Any, RecordedCall] = {}
        self._kept_bytes = 0
        self._hooks: list[Any] = []
        self._modules: list[Any] = []  # Those that are running, the outermost first.
        self._names: dict[int, str] = {}
        self._thread = 0
        self._is_busy = False  # Inside a call, whose own calls are part of it.

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Modules and autograd functions pass no mode, so their base classes are patched."""
        call_module = torch.nn.Module._call_impl
        base: Any = torch.autograd.function._SingleLevelFunction

        def on_module(module: Any, *args: Any, **kwargs: Any) -> Any:
            return self._on_module(module, functools.partial(call_module, module), args, kwargs)

        def on_function(cls: Any, *args: Any, **kwargs: Any) -> Any:
            apply = super(base, cls).apply
            if self._is_idle():
                return apply(*args, **kwargs)
            reference = self._references.get(cls) or self._references.get(cls.apply)
            return self._record(cls.__name__, cls, (cls.apply, reference), apply, args, kwargs)

        self._thread = threading.get_ident()
        with (
            mock.patch.object(torch.nn.Module, "_call_impl", on_module),
            mock.patch.object(base, "apply", classmethod(on_function), create=True),
            self,
        ):
            try:
                yield
            finally:
                for hook in self._hooks:
                    hook.remove()

    def take_calls(self) -> list[RecordedCall]:
        calls, self._calls = list(self._calls.values()), {}
        return calls

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "function")
        if self._is_idle():
            return function(*args, **kwargs)
        if name in NO_CALLS:
            with self._busy():
                return function(*args, **kwargs)
        packet = getattr(function, "overloadpacket", function)
        mapped = [
            reference
            for key, reference in self._references.items()
            if any(getattr(key, "_opoverload", key) is one for one in (function, packet))
        ]
        pair = function, mapped[0] if mapped else function
        return self._record(name, function, pair, function, args, kwargs)

    def _is_idle(self) -> bool:
        return self._is_busy or threading.get_ident() != self._thread

    @contextlib.contextmanager
    def _busy(self) -> Iterator[None]:
        self._is_busy = True
        try:
            yield
        finally:
            self._is_busy = False

    def _on_module(self, module: Any, run: Any, args: Any, kwargs: Any) -> Any:
        if self._is_idle():
            return run(*args, **kwargs)
        if not self._modules:
            root = type(module).__name__
            self._names = {id(one): name or root for name, one in module.named_modules()}
        self._modules.append(module)
        try:
            reference = self._references.get(module) or self._references.get(type(module))
            if reference is None:
                return run(*args, **kwargs)
            with self._busy():
                state = map(description_of, [*module.parameters(), *module.buffers()])
                identity = type(module), repr(module), module.training, reference, *state
            return self._record(
                type(module).__name__, identity, (module, reference), run, args, kwargs
            )
        finally:
            self._modules.pop()

    def _record(
        self, op: str, identity: Any, pair: tuple[Any, Any], run: Any, args: Any, kwargs: Any
    ) -> Any:
        with self._busy():
            leaves = leaves_of((args, kwargs))
            tensors = {leaf.keys: leaf.value for leaf in leaves if torch.is_tensor(leaf.value)}
            real = list(filter(is_real, tensors.values()))
            is_module = isinstance(pair[0], torch.nn.Module)
            if not tensors or not (real or is_module):
                return run(*args, **kwargs)
            device = next(iter(real or tensors.values())).device.type
            is_cast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
            autocast = device, torch.get_autocast_dtype(device) if is_cast else None
            key = identity, autocast, *((leaf.keys, description_of(leaf.value)) for leaf in leaves)
            if known := self._calls.get(key):
                known.count += 1
                return run(*args, **kwargs)

            # A module that is made on the fly has no name in its model.
            names = [self._names[id(one)] for one in self._modules if id(one) in self._names]
            module = "".join(names[-1:])
            call = RecordedCall(op, *pair, module, source_line(), autocast)
            kept_before = self._kept_bytes
            self._keep_inputs(call, (args, kwargs), tensors)
            versions = list(map(version_of, real))
            result = run(*args, **kwargs)
            if versions != list(map(version_of, real)) or computes(result, real):
                self._calls[key] = call
                self._keep_upstreams(call, result)
            else:
                self._kept_bytes = kept_before
            return result

    def _keep(self, tensor: Any) -> Kept:
        kept = Kept.of(tensor)
        self._kept_bytes += kept.memory.nbytes
        return kept

    def _keep_inputs(self, call: RecordedCall, arguments: Any, tensors: dict[Keys, Any]) -> None:
        if call.reference is None:
            call.refusal = f"it has no reference; give references={{{call.op}: FUNCTION}}"
        elif not all(map(is_dense, tensors.values())):
            call.refusal = "an input is not a dense tensor"
        elif self._kept_bytes > MOST_KEPT_BYTES:
            call.refusal = "the audit already holds 4 GiB of tensors"
        else:
            call.arguments = replaced(arguments, dict.fromkeys(tensors))
            call.tensors = {keys: self._keep(one) for keys, one in tensors.items()}
            if isinstance(call.kernel, torch.nn.Module):
                call.kernel = copy.deepcopy(call.kernel)  # As it is before any optimizer's step.
                self._kept_bytes += sum(one.nbytes for one in call.kernel.parameters())

    def _keep_upstreams(self, call: RecordedCall, result: Any) -> None:
        def keep(keys: Keys, gradient: Any) -> None:
            if gradient is not None and is_dense(gradient) and keys not in call.upstreams:
                call.upstreams[keys] = self._keep(gradient)

        for leaf in leaves_of(result):
            if is_real(leaf.value) and not call.refusal:
                call.outputs[leaf.keys] = torch.empty_like(leaf.value, device="meta")
                if leaf.value.requires_grad:
                    self._hooks.append(leaf.value.register_hook(functools.partial(keep, leaf.keys)))


def computes(result: Any, inputs: list[Any]) -> bool:
    """Whether it holds floating-point numbers that are no view of an input."""
    storages = {one.untyped_storage().data_ptr() for one in inputs if is_dense(one)}
    return any(
        not is_dense(one) or one.numel() and one.untyped_storage().data_ptr() not in storages
        for one in filter(is_real, (leaf.value for leaf in leaves_of(result)))
    )

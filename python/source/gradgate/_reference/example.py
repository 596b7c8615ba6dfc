"""The tensors of a user's example call, and calls with others in their places."""

import contextlib
import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy
import torch
from torch.nn.utils.stateless import _reparametrize_module

from .._call import dtype_name
from .._nesting import Keys, holds, leaves_of, replaced
from .._problems import is_jax_array
from .._wire import REAL_TYPES

LARGEST_RANK = 8
MOST_ELEMENTS = 1 << 27  # A case of more passes the engine's limit on memory.
USUAL_EXTENT = 16
FP8_TYPES = tuple(f"float8_{name}" for name in "e4m3fn e5m2 e4m3fnuz e5m2fnuz e8m0fnu".split())
WHOLE_TYPES = ("int64", "int32", "int16", "int8", "uint8", "bool")
TYPES = (*REAL_TYPES, *FP8_TYPES, *WHOLE_TYPES)


def dtype_of(tensor: Any) -> str:
    return dtype_name(tensor.dtype)


def is_array(value: Any) -> bool:
    return bool(torch.is_tensor(value) or isinstance(value, numpy.ndarray) or is_jax_array(value))


def as_tensor(array: Any) -> Any:
    if torch.is_tensor(array):
        return array.detach().resolve_neg()
    if str(array.dtype) in ("bfloat16", *FP8_TYPES):
        return torch.tensor(numpy.asarray(array, numpy.float32)).to(
            getattr(torch, str(array.dtype))
        )
    return torch.from_numpy(numpy.array(array))


class Names:
    """Names that stay apart in any letter case, also with the d and dd of their gradients."""

    def __init__(self) -> None:
        self._taken = {"seed", "threads", "none", "others"}  # Case ids have these.

    def take(self, wish: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_.]", "_", wish).strip(".") or "x"
        while (forms := {prefix + name.lower() for prefix in ("", "d", "dd")}) & self._taken:
            name += "_"
        self._taken |= forms
        return name


@dataclass
class Input:
    name: str
    tensor: Any
    keys: Keys = ()  # Its place among the arguments,
    states: tuple[str, str] | None = (
        None  # or its names in the reference's module and the kernel's.
    )
    has_gradient: bool = False
    asks_for_gradient: bool = True  # Otherwise the kernel need not give one.
    is_buffer: bool = False
    keeps_values: bool = False
    axes: list[str] = field(default_factory=list)  # "" for one whose extent stays.


def argument_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
        names = [one.name for one in parameters if one.kind < one.VAR_POSITIONAL]
    except (TypeError, ValueError):
        names = []
    return names[:count] + [f"x{place}" if count > 1 else "x" for place in range(len(names), count)]


def paired(kind: str, ours: dict[str, Any], its: dict[str, Any]) -> dict[str, str]:
    """The kernel's name for each of the reference's parameters or buffers that it has too."""
    pairs = {name: name for name in ours if name in its and its[name].shape == ours[name].shape}
    rest = [[name for name in names if name not in pairs] for names in (ours, its)]
    if [ours[name].shape for name in rest[0]] == [its[name].shape for name in rest[1]]:
        return pairs | dict(zip(*rest, strict=True))
    if kind == "parameters":
        ours_text, its_text = (
            ", ".join(f"{name} {list(tensors[name].shape)}" for name in names) or "none"
            for names, tensors in zip(rest, (ours, its), strict=True)
        )
        raise ValueError(
            f"the modules' parameters differ: the reference has {ours_text}, "
            f"where the kernel has {its_text}"
        )
    return pairs


def drawn_arguments(shapes: str, sizes: Mapping[str, Any], device: Any) -> list[Any]:
    """An example, for a user who gives only shapes."""

    def extent(label: str) -> int:
        if label.isdigit():
            return int(label)
        choices = sizes.get(label) or USUAL_EXTENT
        listed = [choices] if isinstance(choices, int) else choices[:1000]
        return int(min(listed, key=lambda one: abs(one - USUAL_EXTENT)))

    generator = torch.Generator().manual_seed(0)
    patterns = [part.replace("()", "").split() for part in shapes.split(",")]
    return [
        torch.randn([extent(label) for label in labels], generator=generator).to(device)
        for labels in patterns
    ]


class Example:
    def __init__(
        self, reference: Any, kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self.names = Names()
        self.inputs: list[Input] = []
        self.framework = "torch"
        self.autocast_dtype: str | None = None  # The op's, if the functions cast to it themselves.
        self._arguments = list(args), dict(kwargs)
        positional = argument_names(reference, len(args))
        leaves = leaves_of(self._arguments)
        is_marked = any(getattr(leaf.value, "requires_grad", False) for leaf in leaves)
        for leaf in leaves:
            first = positional[leaf.keys[1]] if leaf.keys[0] == 0 else leaf.keys[1]
            name = ".".join(map(str, [first, *leaf.keys[2:]]))
            if is_array(leaf.value):
                self._add(
                    name,
                    leaf.value,
                    keys=leaf.keys,
                    asks_for_gradient=not is_marked or getattr(leaf.value, "requires_grad", False),
                )
            elif not callable(leaf.value) and holds(leaf.value, is_array):
                raise TypeError(
                    f"{name} is a {type(leaf.value).__name__}, which holds tensors; "
                    "put them in a tuple, a list, a dict or a dataclass"
                )
        if not self.inputs:
            raise ValueError("inputs holds no tensor")
        self.shares_state = isinstance(reference, torch.nn.Module) and isinstance(
            kernel, torch.nn.Module
        )
        if self.shares_state:
            self._add_state(reference, kernel)

    def _add(self, name: str, value: Any, **place: Any) -> Input:
        if not torch.is_tensor(value):
            self.framework = "jax" if is_jax_array(value) else "numpy"
        elif (
            value.layout != torch.strided
            or value.is_nested
            or value.is_meta
            or torch.nn.parameter.is_lazy(value)
        ):
            raise TypeError(f"{name} is not a dense tensor with values")
        if dtype_of(value) not in TYPES or value.ndim > LARGEST_RANK:
            raise TypeError(
                f"{name} is {dtype_of(value)} {list(value.shape)}; "
                f"inputs have at most 8 axes and one of the types {', '.join(TYPES)}"
            )
        if math.prod(value.shape) > MOST_ELEMENTS:
            raise ValueError(
                f"{name} has shape {list(value.shape)}, past the limit of 2^27 elements"
            )
        tensor = as_tensor(value)
        self.inputs.append(
            Input(
                self.names.take(name), tensor, has_gradient=dtype_of(tensor) in REAL_TYPES, **place
            )
        )
        return self.inputs[-1]

    def _add_state(self, reference: Any, kernel: Any) -> None:
        for kind in ("parameters", "buffers"):
            ours, its = (dict(getattr(one, f"named_{kind}")()) for one in (reference, kernel))
            for name, other in paired(kind, ours, its).items():
                added = self._add(
                    name,
                    ours[name],
                    states=(name, other),
                    asks_for_gradient=ours[name].requires_grad and its[other].requires_grad,
                )
                if kind == "buffers":
                    added.is_buffer = True
                    # A mask or a table stays. Fresh running statistics would hide a fault.
                    is_fresh = added.has_gradient and added.tensor.unique().numel() == 1
                    added.has_gradient, added.keeps_values = (
                        False,
                        not (is_fresh and added.tensor.numel() > 1),
                    )

    def convert(self, dtypes: Mapping[str, Any]) -> None:
        inputs = {one.name: one for one in self.inputs}
        for name, dtype in dtypes.items():
            if name not in inputs:
                raise ValueError(f"dtypes names {name!r}, and not one of {', '.join(inputs)}")
            tensor = inputs[name].tensor
            kinds = REAL_TYPES if tensor.is_floating_point() else WHOLE_TYPES
            if dtype_name(dtype) not in kinds:
                raise ValueError(f"dtypes gives {name} {dtype}, and not one of {', '.join(kinds)}")
            inputs[name].tensor = tensor.to(getattr(torch, dtype_name(dtype)))

    @property
    def dtype(self) -> str:
        """The narrowest real type of 16 bits or more, since a kernel may compute in that."""
        real = [one.tensor for one in self.inputs if dtype_of(one.tensor) in REAL_TYPES]
        own = dtype_of(min(real, key=lambda one: one.element_size())) if real else "float32"
        return self.autocast_dtype or own

    def name_axes(self, shapes: str) -> None:
        """By the labels in `shapes`, and otherwise so that equal extents stay equal."""
        patterns = [part.replace("()", "").split() for part in shapes.split(",")] if shapes else []
        if len(patterns) > sum(not one.states for one in self.inputs):
            raise ValueError(f"shapes is {shapes!r}, which names more tensors than inputs holds")
        by_extent = {0: "", 1: ""}
        for one in self.inputs:
            if one.states or one.keeps_values:
                by_extent |= dict.fromkeys(one.tensor.shape, "")
        by_label: dict[str, int] = {}
        for one, labels in zip(self.inputs, patterns + [["..."]] * len(self.inputs), strict=False):
            shape = one.tensor.shape
            if "..." in labels:
                at = labels.index("...")
                labels = labels[:at] + ["..."] * (len(shape) - len(labels) + 1) + labels[at + 1 :]
            for axis, (label, extent) in enumerate(zip(labels, shape, strict=False)):
                own = f"{one.name}.shape[{axis}]"
                name = (
                    by_extent.get(extent, own) if label == "..." else own if label == "_" else label
                )
                wanted = (
                    int(name)
                    if name.isdigit()
                    else by_label.setdefault(name, extent)
                    if name
                    else extent
                )
                if wanted != extent:
                    break
                one.axes.append("" if name.isdigit() or extent == 0 else name)
                by_extent.setdefault(extent, one.axes[-1])
            if not len(one.axes) == len(labels) == len(shape):
                raise ValueError(
                    f"shapes is {shapes!r}, which does not fit {one.name} of shape {list(shape)}"
                )

    def arguments(self, tensors: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        changes = {
            one.keys: tensor
            for one, tensor in zip(self.inputs, tensors, strict=True)
            if not one.states
        }
        args, kwargs = replaced(self._arguments, changes)
        return args, kwargs

    @contextlib.contextmanager
    def state_in(self, function: Any, tensors: Sequence[Any], is_kernel: bool) -> Iterator[None]:
        """Lends a module these parameters and buffers. Its own are left alone."""
        if not isinstance(function, torch.nn.Module):
            yield
            return
        state = {name: own.clone() for name, own in function.named_buffers()}
        state |= {
            one.states[is_kernel]: tensor
            for one, tensor in zip(self.inputs, tensors, strict=True)
            if one.states
        }
        with _reparametrize_module(function, state, tie_weights=True):
            yield

    def call(self, function: Any, tensors: Sequence[Any], is_kernel: bool) -> tuple[Any, list[Any]]:
        """The result, and the inputs as they are afterwards."""
        args, kwargs = self.arguments(tensors)
        with self.state_in(function, tensors, is_kernel):
            result = function(*args, **kwargs)
            return result, [
                function.get_buffer(one.states[is_kernel])
                if one.is_buffer and one.states
                else tensor
                for one, tensor in zip(self.inputs, tensors, strict=True)
            ]

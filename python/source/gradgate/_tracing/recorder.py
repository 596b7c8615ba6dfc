"""Follows a function through PyTorch's dispatcher, and builds its graph on the way.

Each op really runs, so shapes, strides and Python's control flow are PyTorch's own. Each storage
has a node, of which its tensors are views, so aliasing and writes in place need no rule.
"""

import contextlib
import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from .._call import dtype_name
from . import layers  # noqa: F401  Importing it registers every lowering.
from .graph import LOWERINGS, Graph, UnsupportedReference, Value
from .pointwise import truncated

DEEPEST_DECOMPOSITION = 24
# The result's own type, place and shape say what these would.
IGNORED_OPTIONS = {
    "dtype",
    "layout",
    "device",
    "pin_memory",
    "memory_format",
    "non_blocking",
    "keepdim",
}
ALIASES = {
    "_unsafe_view",
    "_reshape_alias",
    "unsafe_split",
    "unsafe_split_with_sizes",
    "lift_fresh",
}
ASSERTIONS = {
    "_assert_async",
    "_assert_scalar",
    "_assert_tensor_metadata",
    "_is_all_true",
    "_is_any_true",
}
CASTS = {"_to_copy", "copy", "convert_element_type"}
NARROW_INTEGERS = {torch.uint8: (0, 256), torch.int8: (-128, 256), torch.int16: (-32768, 65536)}


@functools.cache
def saturates(dtype: Any) -> bool:
    """Whether casts do. That depends on the type, and on PyTorch's version."""
    with torch.utils._python_dispatch._disable_current_modes():
        return bool(torch.tensor(math.inf).to(dtype).float().isfinite())


def each_tensor(value: Any, function: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, dict):
        return {name: each_tensor(one, function) for name, one in value.items()}
    return (
        [each_tensor(one, function) for one in value] if isinstance(value, list | tuple) else value
    )


def tensors_in(value: Any) -> list[Any]:
    found: list[Any] = []
    each_tensor(value, found.append)
    return found


def embedding_bag(
    weight: Any,
    indices: Any,
    offsets: Any,
    scales: bool = False,
    mode: int = 0,
    is_sparse: bool = False,
    factors: Any = None,
    has_last: bool = False,
    padding: int = -1,
) -> Any:
    """Only its first result. Padding goes to a further bag, which is then dropped."""
    count = len(offsets) - has_last
    bags = (torch.arange(len(indices), device=indices.device)[:, None] >= offsets).sum(1) - 1
    rows = torch.embedding(weight, indices, scale_grad_by_freq=scales)
    rows = rows if factors is None else rows * factors[:, None]
    places = torch.where(indices == padding, count, bags)[:, None].expand_as(rows)
    method = ("sum", "mean", "amax")[mode]
    return rows.new_zeros(count + 1, rows.shape[1]).scatter_reduce(
        0, places, rows, method, include_self=False
    )[:count]


@functools.cache
def decompositions() -> dict[Any, Any]:
    own = {
        torch.ops.aten.masked_select.default: lambda x, mask: operator.getitem(
            *torch.broadcast_tensors(x, mask)
        ),
        torch.ops.aten._embedding_bag.default: embedding_bag,
        torch.ops.aten._embedding_bag_forward_only.default: embedding_bag,
        torch.ops.prims.copy_to.default: lambda x, source: x.copy_(source),
    }
    return dict(decomposition_table) | dict(core_aten_decompositions()) | own


class Traits:
    """What is needed of an op's schema."""

    def __init__(self, op: Any) -> None:
        schema, name = op._schema, op.overloadpacket.__name__
        self.name = name[:-1] if name.endswith("_") and not name.endswith("__") else name
        written = [one for one in schema.arguments if one.alias_info and one.alias_info.is_write]
        self.outs = [one.name for one in written if one.kwarg_only]
        self.is_in_place = self.name != name
        self.is_view = op.is_view or torch.Tag.inplace_view in op.tags or name in ALIASES
        self.is_random = torch.Tag.nondeterministic_seeded in op.tags
        self.is_composite = op.has_kernel_for_dispatch_key(
            torch._C.DispatchKey.CompositeImplicitAutograd
        )
        self.lowering = LOWERINGS.get(self.name) if op.namespace in ("aten", "prims") else None


traits_of = functools.cache(Traits)


class Recorder(TorchDispatchMode):  # type: ignore[misc,unused-ignore]
    def __init__(self, dtype: Any) -> None:
        """dtype is the op's. A result in a narrower type may be rounded to that."""
        super().__init__()
        self.graph = Graph("float64" if dtype == torch.float64 else "float32")
        self.read = 0  # The inputs whose values Python saw. The graph holds only for those values.
        self._dtype = dtype
        self._storages: dict[int, tuple[Any, Value]] = {}  # Each is kept, so that its key is.
        self._differentiable = 0  # The bits of those inputs.
        self._depth = 0

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Without the fused kernels that have no decomposition."""
        was_enabled = torch.backends.mkldnn.enabled, torch._C._get_cudnn_enabled()
        torch._C._set_mkldnn_enabled(False)
        torch._C._set_cudnn_enabled(False)
        try:
            with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), Readings(self), self:
                yield
        finally:
            torch._C._set_mkldnn_enabled(was_enabled[0])
            torch._C._set_cudnn_enabled(was_enabled[1])

    def add_input(self, tensor: Any) -> Value:
        """It must be dense, with a storage of its own."""
        value = self.graph.add("input", tensor.shape, (), not tensor.is_floating_point())
        self._differentiable |= self.graph.sources[value.node] * tensor.requires_grad
        self._bind(tensor, value)
        return value

    def value_of(self, tensor: Any) -> Value:
        if tensor.is_complex() or tensor.layout != torch.strided or tensor.is_nested:
            raise UnsupportedReference(
                f"a tensor of {dtype_name(tensor.dtype)} and layout {dtype_name(tensor.layout)}"
            )
        is_whole = not tensor.is_floating_point()
        storage = tensor.untyped_storage()
        if storage._cdata not in self._storages:
            with torch.utils._python_dispatch._disable_current_modes():
                flat = tensor.detach().as_strided(
                    [storage.nbytes() // tensor.element_size()], [1], 0
                )
                self._bind(tensor, self.graph.constants(flat.tolist(), is_whole))
        node = self._storages[storage._cdata][1].node
        value = Value(
            self.graph,
            node,
            tensor.storage_offset(),
            tuple(tensor.shape),
            tensor.stride(),
            is_whole,
        )
        return -value if tensor.is_neg() else value

    def _bind(self, tensor: Any, buffer: Value) -> None:
        storage = tensor.untyped_storage()
        self._storages[storage._cdata] = storage, buffer

    def is_input(self, tensor: Any) -> bool:
        return bool(self.graph.nodes[self.value_of(tensor).node]["op"] == "input")

    def sources_of(self, tensors: Any) -> int:
        """A bit for each input that they depend on."""
        bits = 0
        for tensor in tensors_in(tensors):
            if known := self._storages.get(tensor.untyped_storage()._cdata):
                bits |= self.graph.sources[known[1].node]
        return bits

    def _before_rounding(self, value: Value, dtype: Any, is_cast: bool) -> Value:
        """An FP8 tensor is rounded when read, so that an output is judged by what it rounds."""
        if not dtype_name(dtype).startswith("float8"):
            raise UnsupportedReference(f"the type {dtype_name(dtype)}")
        largest = torch.finfo(dtype).max
        if is_cast and saturates(dtype):
            return self.graph.minimum(self.graph.maximum(value, -largest), largest)
        return value

    def _read(self, tensor: Any) -> Value:
        value = self.value_of(tensor)
        if tensor.is_floating_point() and tensor.element_size() < 2:
            return self.graph.apply("quantize", value, dtype=dtype_name(tensor.dtype))
        return value

    def _converted(self, value: Value, dtype: Any, is_cast: bool) -> Value:
        if dtype.is_floating_point:
            if dtype.itemsize < 2:
                return self._before_rounding(value.as_real(), dtype, is_cast)
            is_narrower = (
                dtype.itemsize < self._dtype.itemsize
                or dtype.itemsize == 2
                and dtype != self._dtype
            )
            if is_narrower or is_cast and dtype.itemsize == 2:
                return self.graph.apply("round", value.as_real(), dtype=dtype_name(dtype))
            return value
        if dtype == torch.bool:
            return (
                value
                if value.is_whole and not is_cast and self.graph.nodes[value.node]["op"] != "add"
                else ~value.equals(0)
            )
        value = truncated(value)
        if dtype not in NARROW_INTEGERS:
            return value
        least, count = NARROW_INTEGERS[dtype]
        return value - count * self.graph.apply("divide", value - least, count, is_whole=True).map(
            "floor"
        )

    def _assign(self, tensor: Any, result: Any, is_cast: bool = False) -> None:
        """Makes the tensor's storage hold the result at the tensor's places."""
        g, shape = self.graph, tuple(tensor.shape)
        if tensor.is_complex():
            raise UnsupportedReference(f"a tensor of {dtype_name(tensor.dtype)}")
        value = self._converted(g.value(result), tensor.dtype, is_cast)
        value = (
            value.reshape(shape)
            if value.size == math.prod(shape) and value.shape != shape
            else value
        )
        storage = tensor.untyped_storage()
        size = storage.nbytes() // tensor.element_size()
        target = g.target([size]).strided(shape, tensor.stride(), tensor.storage_offset())
        if tensor.numel() == 0:
            buffer = self._storages.get(
                storage._cdata, (None, g.value(0).expand([size]).map("copy"))
            )[1]
        elif tensor.numel() == size:
            order = sorted(range(len(shape)), key=lambda axis: -target.strides[axis])
            buffer = value.expand(shape).permute(order)
            is_whole_buffer = (
                buffer.is_dense and buffer.offset == 0 and g.nodes[buffer.node]["size"] == size
            )
            buffer = buffer if is_whole_buffer else buffer.map("copy")
        else:
            known = self._storages.get(storage._cdata)
            fits = known is not None and known[1].size == size
            before = (
                known[1].strided([size], [1])
                if known and fits
                else g.value(math.nan).expand([size])
            )
            buffer = g.overwrite(before, value.expand(shape), target)
        self._bind(tensor, buffer)

    def _without_stale_gradient(self, tensor: Any) -> Any:
        """Autograd has let go of a detached tensor, and of any under no_grad."""
        if tensor.requires_grad and torch.is_grad_enabled() or not tensor.is_floating_point():
            return tensor
        if not self.sources_of(tensor) & self._differentiable:
            return tensor
        copy = tensor.clone()
        self._assign(copy, self.value_of(tensor).map("detach"))
        return copy

    def _with_masks_as_indices(self, indices: Sequence[Any]) -> list[Any]:
        plain: list[Any] = []
        for index in indices:
            if index is None or index.dtype not in (torch.bool, torch.uint8):
                plain.append(index)
            else:
                self.read |= self.sources_of(index)
                plain += index.nonzero().unbind(1)
        return plain

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, traits = kwargs or {}, traits_of(op)
        if traits.is_composite:
            with self:
                if (result := op.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        if traits.is_view and op.namespace == "aten" or traits.name in ASSERTIONS:
            result = op(*args, **kwargs)
            if traits.is_view and any(one.dtype != args[0].dtype for one in tensors_in(result)):
                raise UnsupportedReference(f"{op}, which reads one type's bits as another's")
            return result
        written = args[0] if traits.is_in_place else None
        read = args
        if self._depth == 0:
            read = each_tensor(
                args, lambda one: one if one is written else self._without_stale_gradient(one)
            )
        options = {name: one for name, one in kwargs.items() if name not in traits.outs}
        if traits.name in ("index", "_unsafe_index", "index_put", "_index_put_impl"):
            read = [read[0], self._with_masks_as_indices(read[1]), *read[2:]]
        if traits.name.startswith("_embedding_bag"):
            self.graph.structured |= self.sources_of(args[2])  # Offsets must rise.
        if traits.lowering is not None:
            operands = each_tensor(read, self.value_of if traits.name == "clone" else self._read)
            named = each_tensor(
                {name: options[name] for name in options.keys() - IGNORED_OPTIONS}, self._read
            )
            result = op(*args, **kwargs)
            self.graph.results = tensors_in(result)
            values = traits.lowering(self.graph, *operands, **named)
        else:
            values = self._decomposed(op, traits, read, options)
            result = op(*args, **kwargs)
        if values is NotImplemented:
            self._take_as_constant(op, traits, [read, options], result)
            return result
        is_cast = traits.name in CASTS and any(
            one.dtype != tensors_in(result)[0].dtype for one in tensors_in(args)
        )
        listed = values if isinstance(values, list | tuple) else [values]
        for tensor, value in zip(
            result if isinstance(result, list | tuple) else [result], listed, strict=False
        ):
            if isinstance(tensor, torch.Tensor) and value is not None:
                self._assign(tensor, value, is_cast and self._depth == 0)
        return result

    def _decomposed(self, op: Any, traits: Traits, args: Any, options: dict[str, Any]) -> Any:
        """The values of the op's results, through the ops that PyTorch can write it in."""
        if traits.is_in_place or traits.outs:
            packet = getattr(torch.ops.aten, traits.name, None)
            rule = (
                packet
                if traits.outs or packet is not None and not traits.is_random
                else decompositions().get(op)
            )
        else:
            rule = decompositions().get(op)
        if op.namespace == "prims" and traits.is_view:
            rule = op.impl_aten
        if rule is None or self._depth == DEEPEST_DECOMPOSITION:
            return NotImplemented
        self._depth += 1
        try:
            with self:
                results = rule(*args, **options)
        except UnsupportedReference as error:
            raise UnsupportedReference(
                f"{op}, through {error}" if self._depth == 1 else str(error)
            ) from None
        finally:
            self._depth -= 1
        return results if results is NotImplemented else each_tensor(results, self.value_of)

    def _take_as_constant(self, op: Any, traits: Traits, arguments: Any, result: Any) -> None:
        """Integers, Python's numbers and whatever no input affects are taken from PyTorch."""
        if traits.is_random:
            raise UnsupportedReference(f"{op}, which is random; for dropout, call eval() first")
        varies = self.sources_of(arguments)
        tensors = tensors_in(result) or tensors_in(arguments) * (result is None)
        if varies and any(one.is_floating_point() or one.is_complex() for one in tensors):
            raise UnsupportedReference(f"{op}, for which gradgate has no primitive")
        self.read |= varies
        for tensor in tensors:
            self._storages.pop(tensor.untyped_storage()._cdata, None)
            self.value_of(tensor)


class Readings(TorchFunctionMode):  # type: ignore[misc,unused-ignore]
    """Sees the ways out of PyTorch that pass no dispatcher."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name in ("tolist", "numpy", "__array__") and (
            sources := self._recorder.sources_of(args[0])
        ):
            if name != "tolist" and args[0].is_floating_point():
                raise UnsupportedReference("NumPy on numbers that depend on its inputs")
            self._recorder.read |= sources
        is_placed = len(args) > 3 or "storage_offset" in (kwargs or {})
        if (
            name in ("as_strided", "as_strided_copy")
            and is_placed
            and self._recorder.is_input(args[0])
        ):
            raise UnsupportedReference("as_strided at a fixed place in an input's memory")
        return function(*args, **kwargs or {})

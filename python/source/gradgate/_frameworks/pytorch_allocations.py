"""Puts poison in the tensors that a function allocates, and guard bands around them."""

import collections
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .._call import dtype_name

UNWRITTEN = {
    *("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
}
FILLED = {"clone"} | {
    form.format(name) for name in ("zeros", "ones", "full") for form in ("{}", "{}_like", "new_{}")
}
RESIZING = {"resize_", "resize_as_"}

# In bytes. A store with no mask runs to the end of its block or of its tile's rows.
BAND_BEFORE = 4096
LEAST_BAND_AFTER, MOST_BAND_AFTER = 1 << 16, 1 << 22
MOST_HELD = 1 << 28  # Past this, the oldest allocations are inspected early and let go.


@dataclass(frozen=True, eq=False)
class Allocation:
    whole: Any  # As bytes, with both bands.
    size: int
    description: str
    key: int  # Of the storage that the function sees.


def is_plain(tensor: Any) -> bool:
    return (
        type(tensor) is torch.Tensor
        and tensor.layout == torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized)
        and tensor.numel() > 0
    )


class GuardedAllocations(TorchDispatchMode):  # type: ignore[misc,unused-ignore]
    supports_higher_order_operators = True

    def __init__(self, poison: int) -> None:
        super().__init__()
        self._poison = poison
        self._held: collections.deque[Allocation] = collections.deque()
        self._held_bytes = 0
        self._found: list[str] = []

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Otherwise torch.compile would run the function eagerly.

    def stray_writes(self) -> list[str]:
        self._release_down_to(0)
        return self._found

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(op, torch._ops.OpOverload) or types:
            return op(*args, **kwargs)
        if op.namespace not in ("aten", "prims"):
            return self._run_custom_op(op, args, kwargs)
        if op._opname in RESIZING or op._overloadname.endswith("out"):
            return self._run_resizing(op, args, kwargs)
        result = op(*args, **kwargs)
        name = op._opname
        is_new = (name in UNWRITTEN or name in FILLED) and not op._schema.is_mutable
        if is_new and not kwargs.get("pin_memory") and is_plain(result):
            return self._guarded(result, name)
        return result

    def _run_resizing(self, op: Any, args: Any, kwargs: Any) -> Any:
        """A tensor that is resized gives up its bands."""
        tensors = [one for one in (*args[:1], *kwargs.values()) if is_plain(one)]
        sizes = [one.numel() for one in tensors]
        try:
            result = op(*args, **kwargs)
            resized = [one for one, size in zip(tensors, sizes, strict=True) if one.numel() != size]
            self._forget(resized)
            return result
        except RuntimeError as error:
            if "not resizable" not in str(error):
                raise
        for tensor in self._forget(tensors):
            tensor.set_(tensor.clone())
        return op(*args, **kwargs)

    def _run_custom_op(self, op: Any, args: Any, kwargs: Any) -> Any:
        """Its kernel allocates too, and is otherwise called with this mode off."""
        tensors = [one for one in args if torch.is_tensor(one)]
        key = tensors and getattr(torch._C.DispatchKey, tensors[0].device.type.upper(), None)
        if not key or not all(map(is_plain, tensors)):
            return op(*args, **kwargs)
        with self:
            return op.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)

    def _guarded(self, tensor: Any, maker: str) -> Any:
        size = tensor.untyped_storage().nbytes()
        length = BAND_BEFORE + size + min(max(size, LEAST_BAND_AFTER), MOST_BAND_AFTER)
        whole = torch.full((length,), self._poison, dtype=torch.uint8, device=tensor.device)
        # A storage of its own, so that the tensor begins at offset 0 as any new one does.
        storage = whole.untyped_storage()[BAND_BEFORE:length]
        guarded = tensor.new_empty(0).set_(storage, 0, tensor.shape, tensor.stride())
        if maker in FILLED:
            guarded.copy_(tensor)
        kind = f"{dtype_name(tensor.dtype)} {list(tensor.shape)}"
        self._release_down_to(MOST_HELD)
        self._held.append(Allocation(whole, size, f"the {kind} from {maker}", storage.data_ptr()))
        self._held_bytes += length
        return guarded

    def _forget(self, tensors: list[Any]) -> list[Any]:
        """Gives those of them that were guarded."""
        by_key = {one.untyped_storage().data_ptr(): one for one in tensors}
        found = [one for one in self._held if one.key in by_key] if tensors else []
        for one in found:
            self._held.remove(one)
            self._held_bytes -= len(one.whole)
        return [by_key[one.key] for one in found]

    def _release_down_to(self, most: int) -> None:
        while self._held_bytes > most:
            one = self._held.popleft()
            self._held_bytes -= len(one.whole)
            bands = {
                "before the start": one.whole[:BAND_BEFORE],
                "past the end": one.whole[BAND_BEFORE + one.size :],
            }
            for place, band in bands.items():
                least, largest = band.aminmax()
                if not least.item() == largest.item() == self._poison:
                    self._found.append(f"the function wrote {place} of {one.description}")

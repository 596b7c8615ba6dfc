"""Pickles a function with what it closes over, Triton's kernels included."""

import importlib
import io
import sys
from typing import Any

import cloudpickle


def attribute_of(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


class Pickler(cloudpickle.Pickler):  # type: ignore[misc,unused-ignore]
    def reducer_override(self, value: Any) -> Any:
        """A kernel holds locks and compiled code, so it is imported or decorated anew."""
        if not (type(value).__module__.startswith("triton.") and hasattr(value, "fn")):
            return super().reducer_override(value)
        source = value
        while hasattr(source, "fn"):
            source = source.fn
        module, name = source.__module__, source.__name__
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is value:
            return attribute_of, (module, name)
        return (attribute_of("triton", "jit"), (source,)) if value.fn is source else NotImplemented


def pickled(value: Any) -> bytes:
    file = io.BytesIO()
    try:
        Pickler(file).dump(value)
    except Exception as error:
        raise TypeError(
            f"isolate=True must pickle the function, and cannot: {error}. "
            "Define it at the top level of a module that can be imported"
        ) from error
    return file.getvalue()

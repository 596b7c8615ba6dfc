"""Is this kernel, forward and backward, right?

`check` fuzzes a function against an op of the catalogue, and `gradcheck` holds any function's
gradient against finite differences. Neither has a tolerance to set.
"""

import importlib
from typing import TYPE_CHECKING

from ._results import (
    CheckError,
    CheckResult,
    Finding,
    GradcheckError,
    GradcheckResult,
    Reached,
    WrongElement,
)

__all__ = [
    "CheckError",
    "CheckResult",
    "Finding",
    "GradcheckError",
    "GradcheckResult",
    "Reached",
    "WrongElement",
    "check",
    "gradcheck",
]

if TYPE_CHECKING:
    from ._check import check
    from ._gradcheck import gradcheck
else:
    # The command and the worker must start without NumPy, the worker in order to say what it lacks.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"._{name}", __name__), name)

    def __dir__():
        return __all__

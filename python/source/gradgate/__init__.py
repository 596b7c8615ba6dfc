"""Is this kernel, forward and backward, right?

`check` fuzzes a function against a reference or an op of the catalogue. `audit` judges every call
of a training step. `gradcheck` holds any gradient against finite differences. None has a tolerance.
"""

import importlib
from typing import TYPE_CHECKING

from ._results import (
    AuditedCall,
    CheckError,
    CheckResult,
    Finding,
    GradcheckError,
    GradcheckResult,
    Reached,
    WrongElement,
)

__all__ = [
    "AuditedCall",
    "CheckError",
    "CheckResult",
    "Finding",
    "GradcheckError",
    "GradcheckResult",
    "Reached",
    "WrongElement",
    "audit",
    "check",
    "gradcheck",
]

if TYPE_CHECKING:
    from ._audit import audit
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

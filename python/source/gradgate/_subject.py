"""What a user's function has in common as a backend, whether for an op or for a reference."""

import collections
import contextlib
import math
from collections.abc import Iterator
from typing import Any

from ._call import Call, Declaration, WrongResultError
from ._frameworks import Framework
from ._options import Options

# The calls that may compile, for each direction and type, and again for shrinking.
COMPILATIONS = {"quick": 8, "standard": 16, "deep": 128}


class Subject:
    # The attributes that calls read and change, which travel to and from an isolated process.
    SHARED: tuple[str, ...] = ("compiled", "has_refused_to_compile", "without_gradient")

    def __init__(self, framework: Framework, options: Options) -> None:
        self.framework = framework
        self.first_error: Exception | None = None
        self.without_gradient: set[Any] = set()  # Outputs that autograd left as None.
        self.compiled: collections.Counter[tuple[str, str]] = collections.Counter()
        self.has_refused_to_compile = False
        self._has_atomics = options.atomics
        self._most_compiled = math.inf if options.time else COMPILATIONS.get(options.level, 16)

    def declare(self, op: str, dtype: str) -> Declaration | None:
        declared = Declaration(self._has_atomics, self.framework.allows_tf32(op))
        return declared if self.framework.has(dtype) else None

    def run(self, call: Call) -> None:
        raise NotImplementedError

    def notes(self) -> list[str]:
        text = (
            f"each direction and type compiled {self._most_compiled} times, and cases that needed "
            "more were declined; time= or a deeper level allows more"
        )
        return [text] * self.has_refused_to_compile

    @contextlib.contextmanager
    def watching(self, call: Call) -> Iterator[None]:
        """Surrounds the function's part of a call."""
        group, before = (call.op, call.dtype), self.framework.compilations()
        try:
            with self.framework.watching(call, self.compiled[group] < self._most_compiled):
                yield
        except (NotImplementedError, WrongResultError):
            raise
        except Exception as error:
            if self.framework.is_refused_compilation(error):
                self.has_refused_to_compile = True
                raise NotImplementedError("it would need a further compilation") from None
            self.note_error(call, error)
            raise
        finally:
            self.compiled[group] += self.framework.compilations() > before

    def note_error(self, call: Call, error: Exception) -> None:
        self.first_error = self.first_error or error

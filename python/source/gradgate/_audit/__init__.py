"""Which op in my model is wrong? Judges each call of a real step on its own real tensors."""

import contextlib
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any

from .. import _engine
from .._options import Options, Path
from .._results import CheckError, CheckResult
from .judging import judge_all
from .watching import Watcher
from .workload import workload_calls


class Audit:
    """`result` is set once the block has ended."""

    result: CheckResult

    def __init__(
        self, references: Mapping[Any, Callable[..., Any]], options: Options, raises: bool
    ) -> None:
        self._watcher = Watcher(references)
        self._options, self._raises = options, raises
        self._stack = contextlib.ExitStack()
        self._workload: list[str] = []

    def __enter__(self) -> "Audit":
        self._stack.enter_context(self._watcher.watching())
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        __tracebackhide__ = True  # For pytest.
        self._stack.close()
        if error is not None:
            return
        calls = self._watcher.take_calls()
        self._workload = workload_calls(calls)
        self.result = judge_all(calls, self._options)
        if self._raises and not self.result:
            raise CheckError(self.result)

    def save_workload(self, path: Path) -> int:
        """Writes the calls that the catalogue has ops for, and gives their number."""
        return _engine.write_file("workload", path, self._workload)


def audit(
    *,
    references: Mapping[Any, Callable[..., Any]] | None = None,
    overwrites: list[str] | None = None,
    products: str = "exact",
    functions: str = "accurate",
    atomics: bool = False,
    strict: bool = False,
    raise_exception: bool = True,
) -> Audit:
    """Records the PyTorch calls in a `with` block, and judges them at its end.

    Args:
        references: A plain function for each autograd.Function class or custom op, with its
            arguments; and for each module class or instance, with the module first. The other
            options are those of `check`.

    Raises:
        CheckError: A call is wrong, or none could be judged.
    """
    if not isinstance(references, Mapping | None) or not all(
        map(callable, (references or {}).values())
    ):
        raise TypeError("references maps to functions, as in {MyFunction: plain_function}")
    options = Options(
        overwrites=overwrites or (),
        products=products,
        functions=functions,
        atomics=atomics,
        strict=strict,
        cases=1,
    )
    return Audit(references or {}, options, raise_exception)

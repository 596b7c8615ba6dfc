"""The options of `check`, and those that a pytest session gives to all of its checks."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._constraints import Extent

Path = str | os.PathLike[str]

LEAST_SECONDS = 0.001


@dataclass(frozen=True)
class Options:
    """Those of `check`, with an order of 0 for the forward alone."""

    backward: bool | Callable[..., Any] = True
    order: int = 1
    framework: str | None = None
    device: Any = None
    dtypes: Any = None
    shape: "Sequence[Extent] | None" = None
    shapes: str | None = None
    sizes: "Mapping[str, Extent] | None" = None
    contiguous: bool = False
    overwrites: Sequence[str] = ()
    level: str = "standard"
    cases: int | None = None
    time: float | None = None
    seed: int = 1
    arithmetic: str = "stepwise"
    products: str = "exact"
    functions: str = "accurate"
    atomics: bool = False
    strict: bool = False
    shrink: bool = True
    isolate: bool = False
    timeout: float = 10
    case: str | None = None
    out: Path | None = None
    baseline: Path | None = None
    update_baseline: bool = False
    start: float = field(default_factory=lambda: time.monotonic())

    def seconds_left(self) -> float | None:
        if self.time is None or not self.time > 0:  # The engine refuses a bad one.
            return self.time
        return max(self.time - (time.monotonic() - self.start), LEAST_SECONDS)

    def task(self, crash_log: int) -> dict[str, Any]:
        """The engine's task, but for what depends on the function."""
        names = "level cases seed arithmetic products functions strict shrink isolate timeout"
        return {name: getattr(self, name) for name in [*names.split(), "update_baseline"]} | {
            "time": self.seconds_left(),
            "case_id": self.case,
            "out": os.fsdecode(self.out or ""),
            "baseline": os.fsdecode(self.baseline or ""),
            "narrowing": {"absent_inputs": [], "present_inputs": []},
            "further_outputs": [],
            "attributes": [],
            "plugin": "",
            "replay": "",
            "is_matching": False,
            "crash_log": crash_log,
        }


class Host:
    """Where checks run. The pytest plugin puts its own in `host`."""

    level = "standard"
    seed = 1
    standard_error = 2  # A descriptor that nothing captures.

    def complete(self, options: Options) -> Options:
        return options

    def note(self, options: Options) -> None:
        """After a check with these options."""


host = Host()

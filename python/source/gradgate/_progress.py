"""One line on standard error that a terminal or a notebook redraws. Logs get none."""

import sys
import time
from typing import Any

QUIET_SECONDS = 1


class ProgressLine:
    def __init__(self) -> None:
        self._is_seen = bool(sys.stderr) and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._start = time.monotonic()
        self._length = 0

    def show(self, text: str) -> None:
        seconds = time.monotonic() - self._start
        if self._is_seen and seconds >= QUIET_SECONDS:
            line = f"gradgate: {text}, {seconds:.0f} s"
            print("\r" + line.ljust(self._length), end="", file=sys.stderr, flush=True)
            self._length = len(line)

    def update(self, progress: Any) -> None:
        planned = f" of {progress.planned:,}" if progress.planned else ""
        shrinking = f", shrinking: {progress.variations:,}" * bool(progress.variations)
        self.show(f"{progress.cases:,}{planned} cases, {progress.failures:,} fail{shrinking}")

    def close(self) -> None:
        if self._length:
            print("\r" + " " * self._length + "\r", end="", file=sys.stderr, flush=True)

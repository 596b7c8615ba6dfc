"""Times the part of a call that is the kernel's own."""

import time
from collections.abc import Callable
from typing import Any

# Calls a kernel, and gives its result and the seconds that it took.
Clock = Callable[[Callable[[], Any]], tuple[Any, float]]


def wall_clock(kernel: Callable[[], Any], wait: Callable[[], None] = lambda: None) -> Any:
    """`wait` returns once a device has done all that it was given."""
    wait()
    start = time.perf_counter()
    result = kernel()
    wait()
    return result, time.perf_counter() - start


class Stopwatch:
    def __init__(self, repeats: int) -> None:
        self.repeats = repeats  # 0 unless the call is timed.
        self.seconds: list[float] = []

    def measure(self, kernel: Callable[[], Any], clock: Clock = wall_clock) -> Any:
        """Gives the last result."""
        if not self.repeats:
            return kernel()
        while True:
            result, seconds = clock(kernel)
            self.seconds.append(seconds)
            if len(self.seconds) >= self.repeats:
                return result
            del result  # So that the next one can have its memory.

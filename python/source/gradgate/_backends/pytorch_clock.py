"""Times PyTorch on a GPU as the `cuda` plugin times itself: between events, from a cold cache."""

import functools
from collections.abc import Callable
from typing import Any

import torch

# A kernel that waits for the device can never be queued ahead, and is timed with its waits.
MOST_FILLS = 64


class EventClock:
    def __init__(self, device: Any) -> None:
        self._device = device

    @functools.cached_property
    def _filler(self) -> Any:
        size = 2 * torch.cuda.get_device_properties(self._device).L2_cache_size
        return torch.empty(size // 4, dtype=torch.int32, device=self._device)

    def __call__(self, kernel: Callable[[], Any]) -> tuple[Any, float]:
        """Filling the cache keeps the device busy, so that Python's own time is not counted."""
        event: Any = torch.cuda.Event
        start, stop = event(enable_timing=True), event(enable_timing=True)
        stream = torch.cuda.current_stream(self._device)
        fills = 4
        while True:
            for _ in range(fills):
                self._filler.zero_()
            start.record(stream)
            result = kernel()
            stop.record(stream)
            was_queued_ahead = not start.query()
            stop.synchronize()
            if was_queued_ahead or fills >= MOST_FILLS:
                return result, start.elapsed_time(stop) / 1000
            del result
            fills *= 4

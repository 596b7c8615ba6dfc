"""Says how long a report takes to open in headless Chromium, or takes a picture of a part of it."""

import argparse
import statistics
import time
from contextlib import closing
from pathlib import Path

from browser import Browser

OPENINGS = 5


def time_opening(report: Path) -> tuple[float, float]:
    """Seconds by the clock and of processor time, until the first frame after loading."""
    with closing(Browser()) as tab:

        def processor_seconds() -> float:
            return float(
                sum(one["cpuTime"] for one in tab.call("SystemInfo.getProcessInfo")["processInfo"])
            )

        time.sleep(3)  # The browser's own start is no part of it.
        before, start = processor_seconds(), time.monotonic()
        tab.open(report)
        tab.settle()
        return time.monotonic() - start, processor_seconds() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("--picture", nargs=2, metavar=("SELECTOR", "PNG"))
    arguments = parser.parse_args()
    if arguments.picture:
        selector, path = arguments.picture
        with closing(Browser()) as tab:
            tab.open(arguments.report, width=1100, scale=1.25)
            Path(path).write_bytes(tab.screenshot(selector, margin=12))
        return
    clock, processor = zip(*(time_opening(arguments.report) for _ in range(OPENINGS)))
    megabytes = arguments.report.stat().st_size / 1e6
    print(
        f"{megabytes:.2f} MB; opens in {statistics.median(clock):.2f} s,"
        f" with {statistics.median(processor):.2f} s of processor time (medians of {OPENINGS})"
    )


if __name__ == "__main__":
    main()

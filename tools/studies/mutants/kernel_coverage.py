"""Prints the line and branch coverage that a default run gives the cpu kernels.

Arguments that it does not know go to `gradgate run`. It needs a build with GCC.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from plugin_build import KERNELS, ROOT, PluginBuild, StudyError, kernel_files, output_of

# -Og keeps each line apart. gcov derives most counts from others, so threads must lose none.
FLAGS = [
    "-Og",
    "-fno-inline",
    "--coverage",
    "-fprofile-update=atomic",
    f"-fprofile-filter-files={KERNELS};objects/batch",
]


@dataclass
class FileCoverage:
    """A line or a branch of a template counts once, and is covered if any instance covers it."""

    lines: dict[int, bool] = field(default_factory=dict)
    branches: dict[tuple[int, int], bool] = field(default_factory=dict)

    def add(self, line: dict[str, Any]) -> None:
        number = line["line_number"]
        self.lines[number] = self.lines.get(number, False) or line["count"] > 0
        for index, count in enumerate(decisions(line["branches"])):
            self.branches[number, index] = self.branches.get((number, index), False) or count > 0

    def uncovered_ranges(self) -> str:
        runs = groupby(sorted(self.lines), key=self.lines.get)
        gaps = [list(run) for is_covered, run in runs if not is_covered]
        return " ".join(f"{gap[0]}-{gap[-1]}" if len(gap) > 1 else str(gap[0]) for gap in gaps)


def decisions(branches: list[dict[str, Any]]) -> list[int]:
    """Their counts, without the pair that gcov lists for each call that may throw."""
    counts: list[int] = []
    for branch in branches:
        if branch["throw"]:
            del counts[-1:]
        else:
            counts.append(branch["count"])
    return counts


def build_plugin(build: Path, folder: Path, jobs: int) -> Path:
    plugin = folder / "covered.so"
    changed = max((ROOT / path).stat().st_mtime for path in kernel_files())
    if not plugin.exists() or plugin.stat().st_mtime < changed:
        plugin_build = PluginBuild(build, folder, FLAGS, jobs)
        # gcov would count a branch again for each place into which it is inlined.
        for path in kernel_files():
            source = (folder / path).read_text().replace("HWY_INLINE", "inline")
            (folder / path).write_text(source.replace("__attribute__((always_inline))", ""))
        if failures := plugin_build.compile(plugin_build.units):
            raise StudyError("".join(failures.values()))
        plugin_build.link(plugin)
    return plugin


def read_coverage(folder: Path) -> dict[str, FileCoverage]:
    notes = sorted((folder / "objects").glob("*.gcno"))
    files: dict[str, FileCoverage] = defaultdict(FileCoverage)
    for unit in output_of(
        ["gcov", "--json-format", "--stdout", "--branch-probabilities", *notes]
    ).splitlines():
        for file in json.loads(unit)["files"]:
            if Path(file["file"]).is_relative_to(folder / KERNELS):
                for line in file["lines"]:
                    files[str(Path(file["file"]).relative_to(folder / KERNELS))].add(line)
    return files


def print_row(title: str, files: list[FileCoverage], remark: str = "") -> None:
    def share(flags: list[bool]) -> str:
        percent = f"{sum(flags) / len(flags):.1%}" if flags else ""
        return f"{sum(flags):5}/{len(flags):<5}{percent:>6}"

    lines = [flag for file in files for flag in file.lines.values()]
    branches = [flag for file in files for flag in file.branches.values()]
    print(f"{title:32}{share(lines)} {share(branches)}  {remark}".rstrip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--build", type=Path, default=ROOT / "build", help="the project's build folder"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1)
    arguments, further = parser.parse_known_args()
    build = arguments.build.resolve()
    folder = build / "kernel-coverage"
    plugin = build_plugin(build, folder, arguments.jobs)

    for counters in (folder / "objects").glob("*.gcda"):
        counters.unlink()
    # A worker writes its counters when it is asked to quit, so one that crashes loses them.
    run = [build / "bin" / "gradgate", "run", "--backend", plugin, "--jobs", str(arguments.jobs)]
    with (folder / "run.txt").open("w") as log:
        status = subprocess.run(
            [*run, "--timeout", "120", *further], stdout=log, cwd=folder
        ).returncode
    if not any((folder / "objects").glob("*.gcda")):
        raise StudyError(f"no worker wrote its counters; see {log.name}")

    files = read_coverage(folder)
    print(f"{'':32}{'lines':>17} {'branches':>17}  uncovered lines")
    for name, file in sorted(files.items()):
        print_row(name, [file], file.uncovered_ranges())
    print_row("total", list(files.values()))
    if status != 0:
        raise StudyError(f"the run exited with status {status}; see {log.name}")


if __name__ == "__main__":
    try:
        main()
    except (StudyError, OSError) as error:
        sys.exit(f"kernel_coverage.py: {error}")

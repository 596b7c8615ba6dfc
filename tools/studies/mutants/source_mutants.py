"""Measures how many mechanical mutants of the cpu kernels a default run kills.

With no step it does all four. Each op and type is saved as it ends, so a stopped campaign resumes.

  build     samples the mutants and builds their plugin, unless the folder has one
  run       gives each mutant a default run
  classify  tries the survivors on further cases, to tell which of them change a result
  report    prints the counts and the survivors

To study one mutant: gradgate run --backend FOLDER/mutants.so:NUMBER --op OP
"""

import argparse
import hashlib
import json
import os
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from plugin_build import ROOT, StudyError, output_of
from schemata_build import PLUGIN, Mutant, build_mutants

STEPS = ("build", "run", "classify", "report")
DEFAULT_RUN = ""  # The options of a run also name it in the saved trials.

KILLED = "killed"
MISSED = "missed: fails on further cases"
ROUNDING = "differs, but conforms"
SAME = "executed, with identical bits"
UNREACHED = "never executed"


@dataclass(frozen=True)
class Trial:
    """Some mutants on one op in one type."""

    options: str
    op: str
    dtype: str
    tried: list[int]
    results: dict[str, str]  # By the number of each that was executed.
    seconds: float


class Campaign:
    def __init__(self, build: Path, folder: Path, mutants: list[Mutant]) -> None:
        program = build / "bin" / "source_mutant_trial"
        self.command: list[str | Path] = [program, "--plugin", folder / PLUGIN]
        self.mutants = mutants
        # The generator is part of that program, so results do not outlive a change to it.
        digest = hashlib.sha1(program.read_bytes()).hexdigest()[:12]
        self.path = folder / f"trials-{digest}.jsonl"
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.trials = [Trial(**json.loads(line)) for line in lines]
        self.killed = {int(number) for trial in self.trials for number in kills_of(trial)}
        self.lock = threading.Lock()

    def groups(self, ops: str) -> list[tuple[str, str]]:
        """Those in f32 come first, which leaves few mutants for the other types."""
        lines = output_of([*self.command, "--op", ops]).splitlines()
        groups = [(op, dtype) for op, dtype in map(str.split, lines)]
        if not groups:
            raise StudyError(f"--op {ops} matches no op")
        return sorted(groups, key=lambda group: group[1] != "f32")

    def run(self, options: str, ops: str, jobs: int) -> None:
        groups = self.groups(ops)
        with ThreadPoolExecutor(jobs) as pool:
            for done, _ in enumerate(pool.map(lambda one: self._try(options, *one), groups), 1):
                if done % 25 == 0 or done == len(groups):
                    alive = sum(one.number not in self.killed for one in self.mutants)
                    print(
                        f"{title_of(options)}: {done} of {len(groups)} groups, {alive} alive",
                        file=sys.stderr,
                    )

    def _tried(self, options: str, op: str, dtype: str) -> set[int]:
        own = (
            one for one in self.trials if (one.options, one.op, one.dtype) == (options, op, dtype)
        )
        return {number for trial in own for number in trial.tried}

    def _try(self, options: str, op: str, dtype: str) -> None:
        with self.lock:
            # What only further cases killed has still to face the rest of the default run.
            killed = self._killed_by_default() if options == DEFAULT_RUN else self.killed
            settled = killed | self._tried(options, op, dtype)
        numbers = [one.number for one in self.mutants if one.number not in settled]
        if not numbers:
            return
        start = time.monotonic()
        chosen = ["--op", op, "--dtype", dtype, "--mutants", ",".join(map(str, numbers))]
        lines = output_of([*self.command, *chosen, *options.split()]).splitlines()
        results = dict(line.split(maxsplit=1) for line in lines)
        trial = Trial(options, op, dtype, numbers, results, time.monotonic() - start)
        with self.lock, self.path.open("a") as file:
            file.write(json.dumps(asdict(trial)) + "\n")
            self.trials.append(trial)
            self.killed |= kills_of(trial)

    def _killed_by_default(self) -> set[int]:
        return {
            number for one in self.trials if one.options == DEFAULT_RUN for number in kills_of(one)
        }

    def class_of(self, mutant: Mutant) -> tuple[str, str]:
        """Its class, and where that showed."""
        key = str(mutant.number)
        seen = [(trial, trial.results[key]) for trial in self.trials if key in trial.results]
        seen.sort(key=lambda one: one[0].options != DEFAULT_RUN)
        for word, name in (("killed", MISSED), ("differs", ROUNDING), ("executed", SAME)):
            for trial, result in seen:
                if result.startswith(word):
                    is_kill = word == "killed" and trial.options == DEFAULT_RUN
                    where = f"{result}, in --op {trial.op} --dtype {trial.dtype} {trial.options}"
                    return (KILLED if is_kill else name), where.strip()
        return UNREACHED, ""


def title_of(options: str) -> str:
    return options or "default run"


def kills_of(trial: Trial) -> set[int]:
    return {int(number) for number, result in trial.results.items() if result.startswith("killed")}


def share(part: int, whole: int) -> str:
    return f"{part} of {whole}" + (f" ({part / whole:.1%})" if whole else "")


def report(campaign: Campaign) -> None:
    classes = {one: campaign.class_of(one) for one in campaign.mutants}
    for name in (MISSED, ROUNDING, UNREACHED, SAME):
        own = [one for one in campaign.mutants if classes[one][0] == name]
        print(f"{name}: {len(own)}")
        for one in sorted(own, key=lambda one: (one.file, one.line, one.column)):
            where = f" [{classes[one][1]}]" if classes[one][1] else ""
            print(f"  {one.number:4} {one.file}:{one.line}:{one.column} {one.change}{where}")
            print(f"         {one.code}")

    all_groups = len(campaign.groups("*"))
    print()
    for options in dict.fromkeys(trial.options for trial in campaign.trials):
        trials = [trial for trial in campaign.trials if trial.options == options]
        groups = len({(trial.op, trial.dtype) for trial in trials})
        seconds = sum(trial.seconds for trial in trials)
        print(
            f"{title_of(options)}: {groups} of {all_groups} groups, in {seconds:.0f} s of one job"
        )
    counts = Counter(name for name, _ in classes.values())
    for name in (KILLED, MISSED, ROUNDING, SAME, UNREACHED):
        print(f"{counts[name]:5} {name}")
    for kind in sorted({one.kind for one in campaign.mutants}):
        names = [name for one, (name, _) in classes.items() if one.kind == kind]
        print(
            f"{kind}: killed {share(names.count(KILLED), len(names))}, missed {names.count(MISSED)}"
        )
    killed, wrong = counts[KILLED], counts[KILLED] + counts[MISSED]
    print(f"killed, of those shown to give a wrong result: {share(killed, wrong)}")
    print(f"killed, of those that change any bit: {share(killed, wrong + counts[ROUNDING])}")
    print(f"killed, of all: {share(killed, len(classes))}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("steps", nargs="*", metavar="STEP")
    add("--build", type=Path, default=ROOT / "build", help="the project's build folder")
    add("--folder", type=Path, help="for the plugin and the results; BUILD/source-mutants")
    add("--count", type=int, default=450, help="how many mutants to build")
    add("--sample-seed", type=int, default=1, help="chooses the mutants to build")
    add("--only", type=int, nargs="+", metavar="NUMBER", help="leaves out the other mutants")
    add("--op", default="*", help="globs, joined by commas")
    add(
        "--further",
        action="append",
        metavar="OPTIONS",
        help="a run for classify, as --further='--level deep --seed 5 --cases 900'",
    )
    add("--jobs", type=int, default=os.cpu_count() or 1)
    arguments = parser.parse_args()
    if unknown := set(arguments.steps) - set(STEPS):
        parser.error(f"unknown step {unknown.pop()}; the steps are {', '.join(STEPS)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    steps = arguments.steps or STEPS
    build = arguments.build.resolve()
    folder = (arguments.folder or build / "source-mutants").resolve()
    listing = folder / "mutants.json"
    if "build" in steps and not listing.exists():
        built = build_mutants(build, folder, arguments.count, arguments.sample_seed, arguments.jobs)
        for stale in folder.glob("trials-*.jsonl"):
            stale.unlink()
        listing.write_text(json.dumps([asdict(one) for one in built], indent=1))

    mutants = [Mutant(**one) for one in json.loads(listing.read_text())]
    if unknown := set(arguments.only or ()) - {one.number for one in mutants}:
        raise StudyError(f"--only: {listing} has no mutant {unknown.pop()}")
    chosen = [one for one in mutants if not arguments.only or one.number in arguments.only]
    campaign = Campaign(build, folder, chosen)
    if "run" in steps:
        campaign.run(DEFAULT_RUN, arguments.op, arguments.jobs)
    if "classify" in steps:
        for options in arguments.further or ["--level deep --seed 2 --cases 500"]:
            campaign.run(options, arguments.op, arguments.jobs)
    if "report" in steps:
        report(campaign)


if __name__ == "__main__":
    try:
        main()
    except (StudyError, OSError) as error:
        sys.exit(f"source_mutants.py: {error}")

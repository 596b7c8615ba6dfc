"""Samples mutants of the cpu kernels, and builds one plugin that holds them all."""

import random
import re
from dataclasses import dataclass
from pathlib import Path

from plugin_build import KERNELS, ROOT, PluginBuild, StudyError, kernel_files, output_of
from sites import Site, find_sites, rewrite

HERE = Path(__file__).resolve().parent
PLUGIN = "mutants.so"
# Loading, dispatch, threads and allocation compute no op.
LEFT_OUT = {"plugin", "table", "dispatch", "target", "thread_pool", "function_ref", "scratch"}
# Some sites turn out not to compile, or to be for another target.
SPARE_SHARE = 0.2

SITE_IN_MESSAGE = re.compile(r"(?:Site<|Operand<|kSite = )(\d+)")
PLACE_IN_MESSAGE = re.compile(rf"({KERNELS}/[\w/.-]+):(\d+)")


@dataclass(frozen=True)
class Mutant:
    number: int
    file: str
    line: int
    column: int
    kind: str
    change: str
    code: str  # The line as it was.


def describe(number: int, file: Path, source: str, site: Site) -> Mutant:
    line = source.count("\n", 0, site.offset) + 1
    column = site.offset - source.rfind("\n", 0, site.offset)
    code = source.split("\n")[line - 1].strip()
    return Mutant(number, str(file), line, column, site.kind, site.change, code)


def blamed_by(messages: str, mutants: list[Mutant]) -> set[int]:
    """For each error, the site that it names, or else those on the nearest line that it names."""

    def named_in(line: str) -> set[int]:
        places = {(file, int(number)) for file, number in PLACE_IN_MESSAGE.findall(line)}
        numbers = {int(number) for number in SITE_IN_MESSAGE.findall(line)}
        return numbers or {one.number for one in mutants if (one.file, one.line) in places}

    blamed: set[int] = set()
    lines = messages.splitlines()
    context: list[str] = []
    for index, line in enumerate(lines):
        if " error: " in line:
            notes = [note for note in lines[index + 1 : index + 3] if " note: " in note]
            blamed |= next(filter(None, map(named_in, [line, *context, *notes])), set())
            context = []
        elif " note: " not in line and " warning: " not in line:
            context.append(line)
    return blamed


def build_mutants(build: Path, folder: Path, count: int, seed: int, jobs: int) -> list[Mutant]:
    sources = {
        path: (ROOT / path).read_text() for path in kernel_files() if path.stem not in LEFT_OUT
    }
    everywhere = [(path, site) for path, source in sources.items() for site in find_sites(source)]
    random.Random(seed).shuffle(everywhere)
    sample = dict(enumerate(everywhere[: round(count * (1 + SPARE_SHARE))]))
    mutants = [
        describe(number, path, sources[path], site) for number, (path, site) in sample.items()
    ]

    flags = ["-include", str(HERE / "schemata.hpp"), "-Werror=vla", "-fno-diagnostics-show-caret"]
    plugin = PluginBuild(build, folder, flags, jobs)
    entry = folder / KERNELS / "plugin.cpp"
    entry.write_text("#define gradgate_get_backend gradgate_get_cpu_backend\n" + entry.read_text())
    units = plugin.units
    while units:
        for path, source in sources.items():
            own = {one.number: sample[one.number][1] for one in mutants if one.file == str(path)}
            (folder / path).write_text(rewrite(source, own))
        failures = plugin.compile(units)
        blamed = blamed_by("".join(failures.values()), mutants)
        kept = [one for one in mutants if one.number not in blamed]
        if failures and kept == mutants:
            raise StudyError("no mutant explains these errors:\n" + "".join(failures.values()))
        mutants, units = kept, list(failures)
    plugin.link(folder / PLUGIN, HERE / "schemata_plugin.cpp")

    symbols = output_of(["nm", "--demangle", folder / PLUGIN])
    compiled = {int(number) for number in re.findall(r"compiled_site<(\d+)>", symbols)}
    usable = [one for one in mutants if one.number in compiled]
    print(
        f"{len(everywhere)} sites, {len(sample)} drawn: "
        f"{len(sample) - len(mutants)} do not compile, "
        f"{len(mutants) - len(usable)} are not in this target's code, "
        f"and the first {len(usable[:count])} of the rest are used"
    )
    return usable[:count]

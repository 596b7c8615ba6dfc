"""Compiles a copy of the cpu backend for this machine's Highway target alone."""

import json
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
KERNELS = Path("optimized/cpu")
LIBRARIES = (
    "optimized/libgradgate_reader_support.a",
    "optimized/libgradgate_plugin_support.a",
    "reference/libgradgate_signatures.a",
)
BATCH_SIZE = 9


class StudyError(Exception):
    pass


def output_of(command: list[str | Path]) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise StudyError(f"{shlex.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def kernel_files() -> list[Path]:
    """Relative to the repository."""
    paths = (path.relative_to(ROOT) for path in (ROOT / KERNELS).rglob("*.[ch]pp"))
    return sorted(path for path in paths if "tests" not in path.parts)


class PluginBuild:
    def __init__(self, build: Path, folder: Path, flags: list[str], jobs: int) -> None:
        self.build = build
        self.folder = folder
        self.jobs = jobs
        # The copy comes first on the include path, so that its headers hide the real ones.
        compiler, *usual = self._usual_command()
        self.command = [
            compiler,
            f"-I{folder}",
            *usual,
            "-march=native",
            "-DHWY_COMPILE_ONLY_STATIC",
            *flags,
        ]
        shutil.rmtree(folder / "objects", ignore_errors=True)
        (folder / "objects").mkdir(parents=True)
        for path in kernel_files():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / path, folder / path)
        self.units = self._units()

    def _usual_command(self) -> list[str]:
        for entry in json.loads((self.build / "compile_commands.json").read_text()):
            if "/gradgate_cpu.dir/" in entry["command"]:
                words = shlex.split(entry["command"])
                return [word for word in words[: words.index("-o")] if not word.startswith("-W")]
        raise StudyError(f"{self.build} does not build the cpu backend")

    def _units(self) -> list[Path]:
        """Plain files go in batches, as in the usual build, since headers take most of the time."""
        sources = [self.folder / path for path in kernel_files() if path.suffix == ".cpp"]
        marks = ("<hwy/", "<Eigen/", "<thread>", "gradgate_get_backend")
        units = [path for path in sources if any(mark in path.read_text() for mark in marks)]
        plain = [path for path in sources if path not in units]
        for first in range(0, len(plain), BATCH_SIZE):
            batch = self.folder / "objects" / f"batch_{first}.cpp"
            batch.write_text(
                "".join(f'#include "{path}"\n' for path in plain[first : first + BATCH_SIZE])
            )
            units.insert(0, batch)
        return units

    def object_of(self, unit: Path) -> Path:
        return self.folder / "objects" / f"{unit.parent.name}_{unit.stem}.o"

    def compile(self, units: list[Path]) -> dict[Path, str]:
        """The compiler's messages for each unit that failed."""

        def compile_one(unit: Path) -> subprocess.CompletedProcess[str]:
            command = [*self.command, "-c", str(unit), "-o", str(self.object_of(unit))]
            return subprocess.run(command, capture_output=True, text=True)

        with ThreadPoolExecutor(self.jobs) as pool:
            results = zip(units, pool.map(compile_one, units))
            return {unit: done.stderr for unit, done in results if done.returncode != 0}

    def link(self, plugin: Path, *sources: Path) -> None:
        objects = [self.object_of(unit) for unit in self.units]
        archives = [self.build / library for library in LIBRARIES]
        output_of(
            [
                *self.command,
                "-shared",
                "-o",
                plugin,
                *sources,
                *objects,
                *archives,
                "-lsimdjson",
                "-lhwy",
                "-pthread",
            ]
        )

"""pytest's options for every `check` of a session, and one report of them all."""

import dataclasses
import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import pytest

from . import _engine, _options

SCRATCH = "gradgate_scratch"  # The folder of each check's results, which xdist's workers share.
LABEL_FILE = "label.txt"


def pytest_addoption(parser: Any) -> None:
    add = parser.getgroup("gradgate").addoption
    add("--gradgate-level", default="standard", choices=["quick", "standard", "deep"])
    add("--gradgate-seed", default=1, type=int, metavar="N")
    add("--gradgate-out", metavar="DIR", help="write one report of all the checks here")
    add("--gradgate-baseline", metavar="DIR", help="known failures, in a file for each check")
    add("--gradgate-update-baseline", action="store_true", help="record the failures there")


def file_name(label: str) -> str:
    digest = hashlib.sha256(label.encode(errors="replace")).hexdigest()[:8]
    return re.sub(r"[^\w.]+", "-", label, flags=re.ASCII)[-100:].strip("-.") + "-" + digest


class PytestHost(_options.Host):
    def __init__(self, config: Any) -> None:
        option, folder = config.option, config.invocation_params.dir
        self.level, self.seed = option.gradgate_level, option.gradgate_seed
        self._out = option.gradgate_out and folder / option.gradgate_out
        self._baselines = option.gradgate_baseline and folder / option.gradgate_baseline
        self._updates = option.gradgate_update_baseline
        if self._updates and not self._baselines:
            raise pytest.UsageError("--gradgate-update-baseline needs --gradgate-baseline")
        if self._baselines and not self._baselines.is_dir():
            if not self._updates or self._baselines.exists():
                raise pytest.UsageError(f"--gradgate-baseline: {self._baselines} is no folder")
            self._baselines.mkdir(parents=True, exist_ok=True)
        self._is_worker = hasattr(config, "workerinput")
        self._scratch: str = config.workerinput[SCRATCH] if self._is_worker else ""
        if self._out and not self._is_worker:
            self._scratch = tempfile.mkdtemp(prefix="gradgate-")
            config.add_cleanup(lambda: shutil.rmtree(self._scratch, ignore_errors=True))
        self.standard_error = os.dup(2)  # Nothing is captured while plugins are configured.
        config.add_cleanup(lambda: os.close(self.standard_error))
        self._test, self._count, self._summary = "collection", 0, ""

    def _label(self) -> str:
        return self._test + f" #{self._count}" * (self._count > 1)

    def complete(self, options: _options.Options) -> _options.Options:
        self._count += 1
        name = file_name(self._label())
        if self._scratch and not options.out:
            options = dataclasses.replace(options, out=Path(self._scratch, name))
        if self._baselines and not options.baseline:
            file = self._baselines / f"{name}.json"
            if self._updates or file.exists():
                options = dataclasses.replace(options, baseline=file, update_baseline=self._updates)
        return options

    def note(self, options: _options.Options) -> None:
        if self._scratch and options.out:
            folder = Path(self._scratch, file_name(self._label()))
            if folder != options.out:
                # Not the whole of the user's folder, which may hold anything.
                folder.mkdir(exist_ok=True)
                shutil.copy(Path(options.out, "results.json"), folder)
                if (failures := Path(options.out, "failures")).is_dir():
                    shutil.copytree(failures, folder / "failures", dirs_exist_ok=True)
            (folder / LABEL_FILE).write_text(self._label(), errors="replace")

    @pytest.hookimpl(optionalhook=True)  # type: ignore[misc,unused-ignore]
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[SCRATCH] = self._scratch

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._test, self._count = nodeid, 0

    def pytest_sessionfinish(self, session: Any) -> None:
        if not self._out or self._is_worker:
            return
        files = Path(self._scratch).glob(f"*/{LABEL_FILE}")
        checks = dict(sorted((one.read_text(), str(one.parent)) for one in files))
        self._summary = "no check ran, so there is no report"
        try:
            if checks:
                _engine.write_file("report", self._out, list(checks.values()), list(checks))
                self._summary = f"report: {self._out / 'report.html'}"
        except ValueError as error:
            self._summary = f"error: {error}"
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary:
            terminalreporter.write_line(f"gradgate: {self._summary}")


def pytest_configure(config: Any) -> None:
    before, _options.host = _options.host, PytestHost(config)
    config.add_cleanup(lambda: setattr(_options, "host", before))
    config.pluginmanager.register(_options.host)

"""Runs a function in this process, or in another whose crashes and hangs cost only a finding.

That process is a fork of this one where it can be, so that it has all of its state. A device or JAX
does not survive a fork. The function is then pickled to a fresh Python, which does the forking.
"""

import contextlib
import faulthandler
import importlib
import multiprocessing
import os
import pickle
import resource
import signal
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from ._call import death_text
from ._subject import Subject

LONGEST_START = 120  # In seconds.
TIMEOUTS_TO_WARM_UP = 6  # For a call that may load or compile, as in conformance/checks.
FORKING_PROGRAM = f"import sys, {__name__} as own; own.fork_on_request(*sys.argv[1:])"


class CallLost(Exception):
    """The call ended its process. The arguments are an answer's status and message."""


class Runner:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.has_spoilt_process = False

    def call(self, work: Callable[..., Any], *arguments: Any, timeout: float) -> Any:
        """Gives work(subject, *arguments)."""
        return work(self.subject, *arguments)

    def restart(self, is_spoilt: bool = False) -> None:
        self.has_spoilt_process |= is_spoilt

    def close(self) -> None:
        pass


def state_of(subject: Subject) -> dict[str, Any]:
    return {name: getattr(subject, name) for name in subject.SHARED}


def be_child(connection: Connection, load: Callable[[], Subject]) -> NoReturn:
    try:
        os.setpgid(0, 0)
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Shrinking repeats a crash many times.
        try:
            subject = load()
            subject.framework.prepare_child()
        except Exception:
            connection.send(traceback.format_exc())
            raise SystemExit from None
        connection.send("")
        while True:
            work, arguments, state = connection.recv()
            vars(subject).update(state, first_error=None)
            result = work(subject, *arguments)
            error = subject.first_error and "".join(traceback.format_exception(subject.first_error))
            connection.send((result, state_of(subject), error))
    except SystemExit as request:
        os._exit(request.code if isinstance(request.code, int) else 1)
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(1)


class ForkingRunner(Runner):
    def __init__(self, subject: Any, load: Callable[[], Subject]) -> None:
        super().__init__(subject)
        self._load = load
        self._child: tuple[int, Connection] | None = None

    def call(self, work: Callable[..., Any], *arguments: Any, timeout: float) -> Any:
        result, state, error = self.exchange((work, arguments, state_of(self.subject)), timeout)
        vars(self.subject).update(state)
        if error and not self.subject.first_error:
            self.subject.first_error = RuntimeError(f"in the isolated process:\n{error}")
        return result

    def exchange(self, request: Any, timeout: float) -> Any:
        if self._child is None and (error := self._reply(self._start(), LONGEST_START)):
            raise TypeError(f"isolate=True could not load the function in a new process:\n{error}")
        assert self._child is not None
        with contextlib.suppress(BrokenPipeError):
            self._child[1].send(request)
        return self._reply(self._child[1], timeout)

    def _start(self) -> Connection:
        ours, its = multiprocessing.Pipe()
        with its, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of threads that the child does not use.
            if (pid := os.fork()) == 0:
                ours.close()
                be_child(its, self._load)
        self._child = pid, ours
        return ours

    def _reply(self, connection: Connection, timeout: float) -> Any:
        if not connection.poll(timeout):
            self._stop()
            raise CallLost("timed_out", "did not return in time")
        try:
            return connection.recv()
        except (EOFError, ConnectionResetError):
            raise CallLost("broke", death_text(self._stop())) from None

    def _stop(self) -> int:
        if self._child is None:
            return 0
        (pid, connection), self._child = self._child, None
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(ProcessLookupError):
                kill(pid, signal.SIGKILL)
        connection.close()
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def restart(self, is_spoilt: bool = False) -> None:
        self._stop()

    def close(self) -> None:
        self._stop()


class PicklingRunner(ForkingRunner):
    def __init__(self, subject: Subject) -> None:
        super().__init__(subject, lambda: subject)
        pickled = importlib.import_module("._pickling", __package__).pickled(subject)
        self._connection, its = multiprocessing.Pipe()
        environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
        with its:
            self._process = subprocess.Popen(
                [sys.executable, "-c", FORKING_PROGRAM, str(its.fileno()), subject.framework.name],
                env=environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[its.fileno()],
            )
        self._connection.send(pickled)

    def exchange(self, request: Any, timeout: float) -> Any:
        self._connection.send((request, timeout))
        if isinstance(reply := self._connection.recv(), Exception):
            raise reply
        return reply

    def restart(self, is_spoilt: bool = False) -> None:
        self._connection.send(None)

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        self._connection.close()


def fork_on_request(descriptor: str, framework: str) -> None:
    connection = Connection(int(descriptor))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    importlib.import_module({"torch": "torch._dynamo"}.get(framework, framework))
    pickled = connection.recv()
    runner = ForkingRunner(None, lambda: pickle.loads(pickled))
    with contextlib.closing(runner), contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            if (message := connection.recv()) is None:
                runner.restart()
                continue
            try:
                connection.send(runner.exchange(*message))
            except (CallLost, TypeError) as error:
                connection.send(error)


@contextlib.contextmanager
def runner_of(subject: Subject, isolate: bool) -> Iterator[Runner]:
    with subject.framework.checking():
        if not isolate:
            runner = Runner(subject)
        elif subject.framework.survives_fork:
            runner = ForkingRunner(subject, lambda: subject)
        else:
            runner = PicklingRunner(subject)
        with contextlib.closing(runner):
            yield runner

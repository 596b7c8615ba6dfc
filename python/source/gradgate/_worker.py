"""The worker process of a framework.

Every crash, and every failure that is confirmed, needs a fresh process, and importing a framework
takes seconds. So this process only imports it, which starts no thread pool and opens no device, and
forks a child for the calls.
"""

import importlib
import importlib.util
import os
import resource
import select
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, Protocol

from . import _call, _wire

# As in conformance/workers/messages.hpp.
REQUESTS = 200
REPLIES = 201
ARENA = 202

# By the name of the backend, which is also that of the framework's module.
ADAPTERS = {"torch": "pytorch", "tensorflow": "tensorflow", "jax": "jax"}


class Adapter(_call.Backend, Protocol):
    description: str


def greet(channel: _wire.Channel, is_available: bool, text: str, child: int = 0) -> None:
    channel.send("greeting", {"is_available": is_available, "text": text, "child": child})


def load(name: str, options: list[str]) -> Callable[[], Adapter]:
    for module in (name, "numpy"):
        if importlib.util.find_spec(module) is None:
            raise LookupError(
                f"{sys.executable} has no {module}; install it with `pip install {module}`, "
                f"or choose another Python with --backend {name}:python=PATH"
            )
    given = {"device": "cpu"}
    known = ["device", *["attention", "batch_norm"] * (name == "torch")]
    for option in options:
        key, _, given[key] = option.partition("=")
        if key not in known or not given[key]:
            others = " and ".join(f"{one}=NAME" for one in known)
            raise LookupError(f"{option!r} is not one of its options, python=PATH and {others}")
    adapter = importlib.import_module(f"._backends.{ADAPTERS[name]}", __package__).Adapter
    return lambda: adapter(**given)


def why_unavailable(error: Exception) -> str:
    return str(error) if type(error) is LookupError else _call.exception_text(error)


def serve(channel: _wire.Channel, open_adapter: Callable[[], Adapter]) -> bool:
    """Returns whether the driver wants another child."""
    try:
        adapter = open_adapter()
    except Exception as error:
        greet(channel, False, why_unavailable(error))
        return False
    greet(channel, True, adapter.description, os.getpid())
    arena = _call.Arena(ARENA)
    while True:
        reader = channel.receive()
        request: str = reader.read("request")
        if request in ("quit", "renew"):
            return request == "renew"
        if request == "declare":
            channel.send("declaration", _call.declaration(adapter, **vars(reader.read("query"))))
            continue
        answer = _call.run_frame(adapter, reader.read("frame"), arena)
        if "device-side assert" in answer["message"]:  # That is how a GPU refuses a bad index.
            answer["status"] = "invalid_argument"
        channel.send("answer", answer)


def be_child(channel: _wire.Channel, open_adapter: Callable[[], Adapter], pipe: int) -> NoReturn:
    try:
        os.write(pipe, b"renew" if serve(channel, open_adapter) else b"quit")
    except SystemExit as request:
        os._exit(request.code if isinstance(request.code, int) else 1)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def wait_for_child(child: int, pipe: int) -> tuple[bytes, int]:
    """Its last word, if it ended in order, and its exit code."""
    # A kernel may be hanging when the driver dies, so the child cannot be the one to notice.
    watched = select.poll()
    watched.register(REQUESTS, select.POLLHUP)
    watched.register(pipe, select.POLLIN)
    if REQUESTS in dict(watched.poll()):
        os.killpg(0, signal.SIGKILL)
    return os.read(pipe, 8), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def prepare_process() -> None:
    for own in (REQUESTS, REPLIES, ARENA):
        os.set_inheritable(own, False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Shrinking repeats a crash many times.
    try:
        Path("/proc/self/oom_score_adj").write_text("1000")
    except OSError:
        pass  # The driver's own watch on memory remains.
    sys.stdout = sys.stderr  # Unbuffered, since what a kernel printed before it died matters most.
    # Threads that spin between calls would take the cores from the judge.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # Each of several workers would reserve three quarters of the card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def main(schema: str, name: str, options: list[str]) -> NoReturn:
    prepare_process()
    channel = _wire.Channel(REQUESTS, REPLIES, schema)
    try:
        open_adapter = load(name, options)
    except Exception as error:
        greet(channel, False, why_unavailable(error))
        os._exit(0)
    last_word = b"renew"
    while last_word == b"renew":
        reading, writing = os.pipe()
        child = os.fork()
        if child == 0:
            be_child(channel, open_adapter, writing)
        os.close(writing)
        last_word, code = wait_for_child(child, reading)
        os.close(reading)
        if not last_word:
            channel.send("answer", _call.answer("broke", _call.death_text(code)))
            while (request := channel.receive().read("request")) not in ("quit", "renew"):
                pass  # It died between calls, and the answer stands for this one.
            last_word = request.encode()
    os._exit(0)  # A framework takes a second to unload.

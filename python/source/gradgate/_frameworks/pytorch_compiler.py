"""Keeps torch.compile from running a function eagerly, as it does past its limit of graphs."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import torch

REFUSAL = "fail_on_recompile"  # The stance, which its error names.
NO_LIMIT = 1 << 30


def dynamo() -> Any:
    """It takes a second to import, which the `torch` backend need not spend."""
    return importlib.import_module("torch._dynamo")


@contextlib.contextmanager
def never_eager(may_compile: bool) -> Iterator[None]:
    limits = {"recompile_limit": NO_LIMIT, "accumulated_recompile_limit": NO_LIMIT}
    with dynamo().config.patch(suppress_errors=False, **limits):
        with contextlib.nullcontext() if may_compile else torch.compiler.set_stance(REFUSAL):
            yield


def graph_count() -> int:
    return int(dynamo().utils.counters["stats"]["unique_graphs"])


def forget_if_full() -> None:
    """A function at its limit compiles no more: in a check, or in the user's later calls."""
    graphs_of = dynamo().eval_frame._debug_get_cache_entry_list
    codes = [reference() for reference in dynamo().convert_frame.input_codes.seen]
    if any(code and len(graphs_of(code)) >= dynamo().config.recompile_limit for code in codes):
        torch.compiler.reset()

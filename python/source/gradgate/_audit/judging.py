"""Checks each recorded call against its reference, and ranks them."""

import collections
import contextlib
import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from .._call import dtype_name, exception_text
from .._findings import MOST_FINDINGS_SHOWN, finding_text
from .._options import Options
from .._progress import ProgressLine
from .._reference.session import RealCall, check_against
from .._results import AuditedCall, CheckResult
from .watching import RecordedCall

VERDICTS = "fail", "imprecise", "pass", "unjudged"
MOST_ROWS = 10
SECONDS_TO_SHRINK = 30


def as_called(call: RecordedCall, function: Callable[..., Any]) -> Callable[..., Any]:
    device, dtype = call.autocast

    def replay(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast(device, dtype, enabled=dtype is not None, cache_enabled=False):
            return function(*args, **kwargs)

    replay.__name__ = call.op.strip("_")
    with contextlib.suppress(TypeError, ValueError):  # Its parameters name the inputs.
        setattr(replay, "__signature__", inspect.signature(function))
    return replay


def functions_of(call: RecordedCall) -> tuple[Any, Any]:
    if not isinstance(call.kernel, torch.nn.Module):
        return as_called(call, call.kernel), as_called(call, call.reference)
    kernel, reference = copy.deepcopy(call.kernel), copy.deepcopy(call.kernel)
    kernel.forward = as_called(call, kernel.forward)
    reference.forward = as_called(call, functools.partial(call.reference, reference))
    return kernel, reference


def check_call(call: RecordedCall, options: Options, shrinks: bool) -> CheckResult:
    upstreams = {
        keys: call.upstreams[keys].tensor().detach()
        if keys in call.upstreams
        else torch.zeros(one.shape, dtype=one.dtype)
        for keys, one in call.outputs.items()
    }
    device, dtype = call.autocast
    is_cast = any(one.dtype == dtype for one in call.outputs.values())
    args, kwargs = call.restored_arguments()
    is_custom = call.reference is not call.kernel
    options = dataclasses.replace(
        options,
        order=int(bool(call.upstreams)),
        shrink=shrinks,
        time=SECONDS_TO_SHRINK if shrinks else None,
        overwrites=options.overwrites if is_custom and call.upstreams else (),
        atomics=options.atomics or device != "cpu" and not is_custom,
    )
    real = RealCall(upstreams, dtype_name(dtype) if is_cast else None)
    return check_against(*functions_of(call), args, kwargs, shrinks, options, real)[0]


def judge(call: RecordedCall, options: Options) -> AuditedCall:
    outcome = functools.partial(AuditedCall, call.op, call.module, call.source, call.count)
    if call.refusal:
        return outcome("unjudged", 0, call.refusal, ())
    try:
        result = check_call(call, options, shrinks=False)
    except Exception as error:
        return outcome("unjudged", 0, exception_text(error), ())
    findings = result.findings
    if result.counts["fail"]:
        with contextlib.suppress(ValueError):  # Then the case stays as it is.
            findings = check_call(call, options, shrinks=True).findings or findings
        return outcome("fail", result.worst_error, "", findings)
    if findings or result:
        return outcome("imprecise" if findings else "pass", result.worst_error, "", findings)
    return outcome("unjudged", 0, "; ".join(result.unchecked), ())


def place_of(call: AuditedCall) -> str:
    module = f" in {call.module}" * bool(call.module)
    return f"{call.op}{module}, at {call.source}" + f" ({call.count} calls)" * (call.count > 1)


def report(calls: list[AuditedCall], counts: dict[str, int]) -> str:
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count)
    lines = [f"{sum(counts.values())} floating-point calls, {len(calls)} distinct: {tally}"]
    judged = [one for one in calls if one.verdict != "unjudged"]
    lines += ["", "error over bound"] * bool(judged)
    lines += [
        f"{one.worst_error:9.2g}  {one.verdict:9}  {place_of(one)}" for one in judged[:MOST_ROWS]
    ]
    lines += [""] * (len(judged) < len(calls))
    lines += [f"not judged: {place_of(one)}: {one.reason}" for one in calls[len(judged) :]]
    for one in [one for one in calls if one.verdict == "fail"][:MOST_FINDINGS_SHOWN]:
        lines += ["", place_of(one), finding_text(one.findings[0], with_snippet=False)]
    return "\n".join(lines) if calls else "no floating-point call ran in the block"


def judge_all(recorded: list[RecordedCall], options: Options) -> CheckResult:
    """Empties the list as it goes, which frees the calls' tensors."""
    calls: list[AuditedCall] = []
    total = len(recorded)
    with contextlib.closing(ProgressLine()) as line, torch.enable_grad():
        while recorded:
            line.show(f"call {len(calls) + 1} of {total}, {recorded[0].op}")
            calls.append(judge(recorded.pop(0), options))
    calls.sort(key=lambda one: (VERDICTS.index(one.verdict), -one.worst_error))
    counts = collections.Counter(dict.fromkeys(VERDICTS, 0))
    for one in calls:
        counts[one.verdict] += one.count
    has_judged = counts.total() > counts["unjudged"]
    return CheckResult(
        passed=has_judged and not (counts["fail"] or options.strict and counts["imprecise"]),
        counts=dict(counts),
        findings=tuple(finding for one in calls for finding in one.findings),
        unchecked=() if has_judged else ("no call could be judged",),
        message=report(calls, counts),
        left_out=tuple(f"{place_of(one)}: {one.reason}" for one in calls if one.reason),
        worst_error=max((one.worst_error for one in calls), default=0),
        calls=tuple(calls),
    )

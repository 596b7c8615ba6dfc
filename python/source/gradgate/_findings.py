"""Words the engine's results for a Python user."""

import dataclasses
import itertools
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from ._function import CheckedFunction
from ._modes import INFERENCE, TRAINING, Mode, mode_text
from ._results import CheckResult, Finding, Reached
from ._signature import name_of

MOST_FINDINGS_SHOWN = 3
MOST_ELEMENTS_IN_A_SNIPPET = 200
LONGEST_SPAN_IN_A_SNIPPET = 1 << 22  # In elements. A snippet allocates all of it.


class StoredInput:
    """An input of a finding's case."""

    def __init__(self, found: Any) -> None:
        self.dtype: str = found.dtype
        flat: NDArray[Any] = numpy.frombuffer(found.values.data, found.values.type.dtype).copy()
        self.values = values = flat.reshape(found.values.type.shape)
        self.offset: int = found.offset
        self.strides: tuple[int, ...] = found.strides
        extents = [max(extent, 1) for extent in values.shape]
        dense = [int(numpy.prod(extents[axis + 1 :])) for axis in range(values.ndim)]
        self.is_plain = self.strides == tuple(dense) and self.offset == 0
        self.span = self.offset + int(numpy.dot(self.strides, numpy.subtract(extents, 1)))

    def source(self, checked: CheckedFunction) -> str:
        # NumPy prints the fewest digits that give the same number again.
        items = ", ".join(str(value) for value in self.values.flat)
        items = items.replace("nan", "numpy.nan").replace("inf", "numpy.inf")
        values = f"numpy.reshape([{items}], {self.values.shape})"
        strides = () if self.is_plain else self.strides
        return checked.framework.tensor_source(values, self.dtype, strides, self.offset)


class Source(str):
    """An expression, which stands among arguments without quotes."""

    def __repr__(self) -> str:
        return str(self)


def standalone_lines(
    checked: CheckedFunction,
    op: str,
    inputs: dict[str, StoredInput],
    attributes: dict[str, Any],
    mode: Mode,
) -> list[str]:
    names = list(inputs)
    upstream = names.pop(0) if op != checked.op.name else ""
    arguments = [
        None if checked.is_left_out(place, inputs[name].values.shape) else Source(name)
        for place, name in enumerate(names)
    ]
    used = [name for name in [upstream, *arguments] if name]
    lines = [f"{name} = {inputs[name].source(checked)}" for name in used]
    imports = checked.framework.imports
    lines.insert(0, imports if any("strided(" in line for line in lines) else first_part(imports))

    signature = checked.backward if upstream and checked.backward else checked.forward
    positional, keywords = signature.arguments(arguments, attributes, inputs[names[0]].values.shape)
    words = [repr(value) for value in positional] + [
        f"{name}={value!r}".replace("=inf", "=numpy.inf").replace("=-inf", "=-numpy.inf")
        for name, value in keywords.items()
    ]
    if signature is checked.backward:
        words.insert(0, upstream)
    call = f"{name_of(signature.function)}({', '.join(words)})"
    framework, wanted = checked.framework, mode.requires_grad
    if not upstream or signature is checked.backward:
        return [*lines, *framework.forward_source(call, wanted, mode.grad_mode), "print(result)"]
    call += "[0]" * checked.returns_tuple
    return [*lines, *framework.gradient_source(call, wanted, upstream), "print(gradients)"]


def first_part(imports: str) -> str:
    return imports.partition("\n\n")[0].rstrip() + "\n"


def worst_text(evidence: Any) -> str:
    text = ": ".join(filter(None, [evidence.output, evidence.message]))
    if (worst := evidence.worst) is None:
        return text
    right = f"{worst.expected:.9g} +- {worst.bound:.2g}"
    return f"{text}; at {list(worst.index)} it is {worst.got:.9g}, and not {right}"


def overwrite_advice(name: str) -> str:
    return f"if the kernel may destroy {name}, say so with overwrites={[name]!r}"


def read_finding(found: Any, checked: CheckedFunction, replay: str) -> Finding:
    entry = found.finding
    inputs = {one.name: StoredInput(one) for one in found.inputs}
    attributes = {
        name: found.attributes.get(name, usual) for name, usual in checked.op.attributes.items()
    }
    # The forward's inputs, which a backward has after the upstream gradient.
    is_second_order = entry.op == checked.op.name + "_grad_grad"
    first = len(inputs) - len(checked.op.inputs) if is_second_order else entry.op != checked.op.name
    given = list(inputs.values())[first:]
    real = [
        checked.op.inputs[place].name
        for place, one in enumerate(given)
        if "float" in one.dtype and not checked.is_left_out(place, one.values.shape)
    ]
    mode = checked.mode_of(
        entry.op, found.attributes, real if given else [checked.op.inputs[0].name]
    )
    lines = [f"gradgate.check({replay}, case={entry.case_id!r})"]
    has_every_input = not is_second_order and len(given) >= len(checked.op.inputs)
    size = sum(one.values.size for one in inputs.values())
    span = max(one.span for one in inputs.values())
    if has_every_input and size <= MOST_ELEMENTS_IN_A_SNIPPET and span <= LONGEST_SPAN_IN_A_SNIPPET:
        lines = [
            *standalone_lines(checked, entry.op, inputs, attributes, mode),
            "",
            "# " + lines[0],
        ]

    output = entry.evidence[0].output
    diagnosis = list(entry.diagnosis)
    if (output, mode) in checked.without_gradient:
        diagnosis.insert(0, f"autograd gave None for {output}, which counts as zeros")
    if "ignore_index" in attributes and inputs["target"].values.size:
        is_ignored = inputs["target"].values == attributes["ignore_index"]
        diagnosis += ["every target is ignore_index"] * bool(is_ignored.all())
    if entry.check == "memory" and output in inputs:
        is_upstream = first and output == next(iter(inputs))
        diagnosis.insert(0, overwrite_advice("dy" if is_upstream else output))
    if match := checked.matches.get(found.dtype, {}).get(output):
        diagnosis.append(f"result{match.path} is judged as {output}")
    return finding_of(found, inputs, attributes, mode, "\n".join(lines), diagnosis)


def finding_of(
    found: Any,
    inputs: dict[str, StoredInput],
    attributes: dict[str, Any],
    mode: Mode,
    snippet: str,
    diagnosis: Sequence[str],
) -> Finding:
    entry = found.finding
    return Finding(
        op=entry.op,
        dtype=found.dtype,
        verdict=entry.verdict,
        check=entry.check,
        output=entry.evidence[0].output,
        message=worst_text(entry.evidence[0]),
        trigger=tuple(found.trigger),
        diagnosis=tuple(diagnosis),
        case=entry.case_id,
        attributes=attributes,
        inputs={name: one.values for name, one in inputs.items()},
        strides={name: one.strides for name, one in inputs.items()},
        snippet=snippet,
        grad_mode=mode.grad_mode,
        requires_grad=mode.requires_grad,
        also=tuple(map(worst_text, entry.evidence[1:])),
    )


def read_faults(results: Any, read: Callable[[Any], Finding]) -> list[Finding]:
    faults: list[Finding] = []
    for entry in results.findings:
        finding = read(entry)
        if entry.is_further:
            first = faults.pop()
            finding = dataclasses.replace(first, likewise=(*first.likewise, finding))
        faults.append(finding)
    return faults


def likewise_text(other: Finding, first: Finding) -> str:
    text = f"{other.op} in {other.dtype}: {other.check} check" + f" of {other.output}" * bool(
        other.output
    )
    if other.trigger == first.trigger:
        return text
    trigger = ", and ".join(other.trigger)
    return (
        f"{text}, only when {trigger}" if trigger else f"{text}, under no condition that was found"
    )


def finding_text(finding: Finding, with_snippet: bool) -> str:
    rows = [("what", finding.message)]
    rows += [("also", text) for text in finding.also[:MOST_FINDINGS_SHOWN]]
    rows += [("pattern", phrase) for phrase in finding.diagnosis]
    if finding.trigger:
        rows.append(("only when", ", and ".join(finding.trigger)))
    rows.append(
        ("case", ", ".join(f"{name} {list(one.shape)}" for name, one in finding.inputs.items()))
    )
    if finding.grad_mode != INFERENCE:
        rows.append(("mode", mode_text(finding.grad_mode, finding.requires_grad)))
    rows += [("likewise", likewise_text(other, finding)) for other in finding.likewise]
    lines = [f"{finding.verdict.upper()} {finding.op} in {finding.dtype}: {finding.check} check"]
    lines += [f"  {label:11}{text}" for label, text in rows]
    if with_snippet:
        lines += ["", textwrap.indent(finding.snippet, "    ")]
    return "\n".join(lines)


def modes_not_run(checked: CheckedFunction) -> list[str]:
    """For each direction that ran, the sets of inputs that no case gave gradients to."""
    if checked.autograd_error:
        return [f"where it raised with requires_grad, it ran without: {checked.autograd_error}"]
    lines = []
    for op in sorted({op for op, _ in checked.modes_run}) if checked.framework.grad_modes else []:
        modes = [mode for one, mode in checked.modes_run if one == op]
        seen = {name for mode in modes for name in mode.requires_grad + mode.frozen}
        names = [one.name for one in checked.op.inputs if one.name in seen]
        run = {mode.requires_grad for mode in modes if mode.grad_mode == TRAINING}
        missed = [
            " + ".join(some)
            for count in range(1, len(names) + 1)
            for some in itertools.combinations(names, count)
            if some not in run
        ]
        if missed and (op == checked.op.name or checked.uses_autograd):
            lines.append(f"no case ran {op} with requires_grad on just {', or '.join(missed)}")
    return lines


def outputs_never_judged(checked: CheckedFunction) -> list[str]:
    return [
        f"no case in {dtype} judged {output}, which is result{match.path}"
        for dtype, matches in checked.matches.items()
        for output, match in matches.items()
        if (dtype, output) not in checked.outputs_stored
    ]


def restrictions(checked: CheckedFunction) -> list[str]:
    lines = []
    held = [f"{name}={'|'.join(map(repr, values))}" for name, values in checked.pinned.items()]
    held += [f"no {name}" for name in checked.absent_inputs]
    if held:
        lines.append(f"checked only with {', '.join(held)}")
    judged = dict.fromkeys(
        f"result{match.path} as {output}"
        for matches in checked.matches.values()
        for output, match in matches.items()
    )
    return lines + [f"also judged {', '.join(judged)}"] * bool(judged)


def read_result(
    results: Any,
    checked: CheckedFunction,
    replay: str,
    doubts: dict[str, str],
    own_notes: list[str],
    is_one_case: bool,
) -> CheckResult:
    """replay holds the arguments of a call of check that a case id completes."""
    open_outputs = [*doubts.values(), *([] if is_one_case else outputs_never_judged(checked))]
    left_out = [
        f"result{path} ({kind}), which matches no output of {checked.op.name}"
        for path, kind in sorted(checked.unmatched.items())
        if path not in doubts
    ]
    notes = restrictions(checked) + own_notes
    notes += (
        modes_not_run(checked) if results.passed and not open_outputs and not is_one_case else []
    )
    return result_of(
        results, lambda found: read_finding(found, checked, replay), notes, left_out, open_outputs
    )


def worst_error_of(results: Any) -> float:
    errors = [group.worst_error for group in results.groups]
    for found in results.findings:
        worst = found.finding.evidence[0].worst
        is_measured = worst and worst.bound > 0 and math.isfinite(worst.got - worst.expected)
        share = abs(worst.got - worst.expected) / worst.bound if is_measured else math.inf
        errors.append(max(share, 1))
    return float(max(errors, default=0))


def result_of(
    results: Any,
    read: Callable[[Any], Finding],
    notes: Sequence[str],
    left_out: Sequence[str],
    open_outputs: Sequence[str] = (),
) -> CheckResult:
    findings = read_faults(results, read)
    unchecked = [*results.unchecked, *open_outputs]
    passed = results.passed and not open_outputs
    counts = ", ".join(f"{count} {name}" for name, count in results.counts.items() if count)
    ops = dict.fromkeys(group.op for group in results.groups)
    dtypes = dict.fromkeys(group.dtype for group in results.groups)
    summary = [f"{' and '.join(ops)} in {', '.join(dtypes)}: {counts}" if ops else "no case ran"]
    summary += [f"reached {group.extents}" for group in results.groups[:1] if group.extents]
    classes = {group.arithmetic for group in results.groups if group.dtype.endswith("16")}
    if classes and passed:
        loosest = next((one for one in ("narrow", "stepwise") if one in classes), "wide")
        summary.append(f"in 16 bits it meets {loosest} arithmetic")
    summary += [*notes, *(f"known failure: {reason}" for reason in results.known)]
    summary += [f"not judged: {text}" for text in left_out]
    summary += [f"not checked: {reason}" for reason in unchecked]
    parts = ["\n".join(summary)]
    parts += [
        finding_text(finding, with_snippet=place == 0 and not passed)
        for place, finding in enumerate(findings[:MOST_FINDINGS_SHOWN])
    ]
    if len(findings) > MOST_FINDINGS_SHOWN:
        parts.append(f"and {len(findings) - MOST_FINDINGS_SHOWN} more in the result's findings")
    return CheckResult(
        passed=passed,
        counts=results.counts,
        findings=tuple(findings),
        unchecked=tuple(unchecked),
        message="\n\n".join(parts),
        left_out=tuple(left_out),
        worst_error=worst_error_of(results),
        reached=tuple(
            Reached(
                one.op, one.dtype, one.extents, *map(tuple, (one.layouts, one.values, one.options))
            )
            for one in results.groups
        ),
    )

"""What the checks return and raise."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Finding:
    """One failure, shrunk to a small case."""

    op: str
    dtype: str
    verdict: str  # "fail" or "imprecise"
    check: str  # As in results.json.
    output: str
    message: str
    trigger: tuple[str, ...]  # Each completes "only when ...".
    diagnosis: tuple[str, ...]
    case: str  # For check(..., case=...).
    attributes: Mapping[str, Any]
    inputs: Mapping[str, "NDArray[Any]"] = field(repr=False)  # Types that NumPy lacks are float32.
    strides: Mapping[str, tuple[int, ...]]  # In elements.
    snippet: str = field(repr=False)
    grad_mode: str = "inference"  # Or "training", or "no_grad".
    requires_grad: tuple[str, ...] = ()  # The inputs that did.
    # The same fault in other types, in the other direction or with other symptoms.
    likewise: tuple["Finding", ...] = field(default=(), repr=False)
    also: tuple[str, ...] = ()  # What is wrong with the case's other operands.


@dataclass(frozen=True)
class Reached:
    """What the judged cases of one op in one type were like."""

    op: str
    dtype: str
    extents: str
    layouts: tuple[str, ...]  # Such as "x is transposed". Dense ones are not listed,
    values: tuple[str, ...]  # nor are plain values.
    options: tuple[str, ...]  # Such as "is_causal=true".


@dataclass(frozen=True)
class AuditedCall:
    """A call in an audit, which stands for all with its shapes, strides, types and arguments."""

    op: str
    module: str  # Its path in the model, or empty.
    source: str  # FILE:LINE
    count: int
    verdict: str  # "pass", "imprecise", "fail" or "unjudged"
    worst_error: float  # Over its bound.
    reason: str  # Why it is unjudged.
    findings: tuple[Finding, ...] = field(repr=False)


@dataclass(frozen=True)
class CheckResult:
    """True if the function conforms. Printed, it says what was checked and what was found."""

    passed: bool
    counts: Mapping[str, int]  # Of cases, by verdict.
    findings: tuple[Finding, ...] = field(repr=False)
    unchecked: tuple[str, ...]  # What was asked for and could not be checked.
    message: str = field(repr=False)
    left_out: tuple[str, ...] = ()  # What the function returned and the op has no reference for.
    reached: tuple[Reached, ...] = field(default=(), repr=False)
    worst_error: float = field(default=0, repr=False)  # Over its bound.
    calls: tuple[AuditedCall, ...] = field(default=(), repr=False)  # Of an audit, the worst first.

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class WrongElement:
    """One element of one input's gradient."""

    input: int  # Its place among the function's arguments, which a module's parameters follow.
    index: tuple[int, ...]
    # The element with an upstream gradient of 1; both None where that gradient was random.
    output: int | None
    output_index: tuple[int, ...] | None
    backward: float
    differences: float
    uncertainty: float  # The most that the two could honestly differ by.
    input_path: str = ""  # Such as "inputs[1][0]" or "function.get_parameter('weight')".
    output_path: str | None = None  # Such as "result[1]['h']".


@dataclass(frozen=True)
class GradcheckResult:
    """True if every element of the gradient is confirmed or lies at a kink."""

    verdict: str  # "pass", "fail" or "inconclusive"
    cause: str
    wrong_elements: tuple[WrongElement, ...]  # The first few.
    confirmed: int
    nonsmooth: int
    unresolved: int
    resolution: float  # The largest relative error that a confirmed element could still have.
    message: str = field(repr=False)
    snippet: str = field(repr=False)
    left_out: tuple[str, ...] = ()  # What has no gradient to check, such as a detached result.

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return f"{self.message}\n\n{self.snippet}" if self.snippet else self.message


class CheckError(AssertionError):
    """The function does not conform, or what was asked for could not be checked."""

    def __init__(self, result: CheckResult) -> None:
        super().__init__(result)
        self.result = result


class GradcheckError(AssertionError):
    """The gradient is wrong, or could not be confirmed."""

    def __init__(self, result: GradcheckResult) -> None:
        super().__init__(result)
        self.result = result

"""Finds the places where a C++ file can be mutated, and rewrites them as schemata.hpp expects.

It reads text, not a syntax tree, and relies on clang-format's spaces around binary operators.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

SCOPE = "::gradgate::schemata::"

# By operator: its kind, its name in schemata.hpp, and what it becomes.
OPERATORS = {
    "<": ("boundary", "Less", "<="),
    "<=": ("boundary", "AtMost", "<"),
    ">": ("boundary", "Greater", ">="),
    ">=": ("boundary", "AtLeast", ">"),
    "+": ("sign", "Plus", "-"),
    "-": ("sign", "Minus", "+"),
    "*": ("product", "Times", "+"),
    "+=": ("accumulation", "Accumulate", "="),
}
FUNCTIONS = {
    "std::min": "std::max",
    "std::max": "std::min",
    "hn::Min": "hn::Max",
    "hn::Max": "hn::Min",
    "hn::Add": "hn::Sub",
    "hn::Sub": "hn::Add",
    "hn::Mul": "hn::Add",
    "hn::MulAdd": "hn::NegMulAdd",
    "hn::NegMulAdd": "hn::MulAdd",
}

NOT_CODE = re.compile(
    r"""//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|^#(?:.*\\\n)*.*""", re.M
)
OPERATOR = re.compile(r"(?<= )(<=?|>=?|\+=?|-|\*)(?=\s)")
LONE_ONE = re.compile(r"\s+1(?![\w.]|\s+[*/%])")
FUNCTION = re.compile(rf"\b({'|'.join(FUNCTIONS)})(<[\w:]+>)?(?=\()")
# A call, an assignment, an increment or a jump. A declaration has a space after its first name.
STATEMENT = re.compile(
    r"(?!(?:if|for|while|switch|catch|return|operator|static_assert|alignas)\b)"
    r"(?:(?:break|continue|return);|(?:\+\+|--)\w"
    r"|\*?[a-z_]\w*(?:(?:::|\.|->)\w+|\[[^;=]*\]|<[\w, ]+>)*"
    r"(?:\(|\+\+|--| [-+*/|&]?=\s))"
)


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    text: str  # With @ for the site's number.


@dataclass(frozen=True)
class Site:
    kind: str
    change: str
    edits: tuple[Edit, ...]

    @property
    def offset(self) -> int:
        return self.edits[0].start


def insertion(offset: int, text: str) -> Edit:
    return Edit(offset, offset, text)


def end_of_group(code: str, start: int, stops: str = "") -> int:
    """The first closing bracket that was not opened after `start`, or a stop outside brackets."""
    depth = 0
    for offset in range(start, len(code)):
        letter = code[offset]
        depth += (letter in "([{") - (letter in ")]}")
        if depth < 0 or (depth == 0 and letter in stops):
            return offset
    return len(code) - 1


def operator_sites(code: str) -> Iterator[Site]:
    def site(kind: str, name: str, change: str, match: re.Match[str]) -> Site:
        return Site(
            kind,
            change,
            (insertion(match.start(), f"{match[0]} {SCOPE}Site<@, {SCOPE}{name}>() "),),
        )

    for match in OPERATOR.finditer(code):
        kind, name, mutant = OPERATORS[match[0]]
        # Vector code writes Highway's Mul as `*`. Elsewhere most products are of indices, and
        # their mutants too easy to kill.
        if kind != "product" or "HWY_NAMESPACE" in code:
            yield site(kind, name, f"`{match[0]}` to `{mutant}`", match)
        if kind == "sign" and LONE_ONE.match(code, match.end()):
            yield site("off by one", name + "One", f"`{match[0]} 1` dropped", match)


def function_sites(code: str) -> Iterator[Site]:
    for match in FUNCTION.finditer(code):
        names = (match[1], FUNCTIONS[match[1]])
        calls = (
            f"[](const auto&... all) {{ return {name}{match[2] or ''}(all...); }}" for name in names
        )
        edit = Edit(match.start(), match.end(), f"{SCOPE}either<@>({', '.join(calls)})")
        yield Site("function", f"`{names[0]}` to `{names[1]}`", (edit,))


def condition_sites(code: str) -> Iterator[Site]:
    for match in re.finditer(r"\bif \(", code):
        end = end_of_group(code, match.end())
        after_initialiser = end_of_group(code, match.end(), ";") + 1
        start = after_initialiser if after_initialiser < end else match.end()
        opening = insertion(start, f"{SCOPE}is_active<@>() != static_cast<bool>(")
        yield Site("negation", "`if` negated", (opening, insertion(end, ")")))


def statement_sites(code: str) -> Iterator[Site]:
    starts = {match.end() for match in re.finditer(r"[;{}]|\belse\b", code)}
    for match in re.finditer(r"\b(?:if|for|while) \(", code):
        end = end_of_group(code, match.end())
        starts -= set(range(match.end(), end + 1))
        starts.add(end + 1)
    for after in sorted(starts):
        start = len(code) - len(code[after:].lstrip())
        if STATEMENT.match(code, start) and code[end_of_group(code, start, ";")] == ";":
            edit = insertion(start, f"if ({SCOPE}is_active<@>()) {{}} else ")
            yield Site("deletion", "statement deleted", (edit,))


def is_constant(code: str, offset: int) -> bool:
    """Whether it is in a statement that the compiler evaluates, where no mutant can be chosen."""
    start = max(code.rfind(mark, 0, offset) for mark in ";{}")
    return re.search(r"\b(constexpr|static_assert)\b", code[start + 1 : offset]) is not None


def find_sites(source: str) -> list[Site]:
    code = NOT_CODE.sub(lambda match: re.sub(r".", " ", match[0]), source)
    finders = (statement_sites, condition_sites, function_sites, operator_sites)
    return [site for find in finders for site in find(code) if not is_constant(code, site.offset)]


def rewrite(source: str, sites: dict[int, Site]) -> str:
    """Every line keeps its number."""
    edits = [(edit, number) for number, site in sites.items() for edit in site.edits]
    for edit, number in sorted(edits, key=lambda one: (one[0].start, one[0].end), reverse=True):
        source = source[: edit.start] + edit.text.replace("@", str(number)) + source[edit.end :]
    return source

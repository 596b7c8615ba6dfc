#!/usr/bin/env python3
"""Runs an export's cases and writes their outputs. It needs only Python's standard library.

gradgate export --op 'leaky_relu*' --dtype f32 --out cases
python3 examples/board_runner.py cases
gradgate verify cases
"""

import json
import sys
from array import array
from pathlib import Path
from typing import Any


def run_on_board(case: dict[str, Any], inputs: dict[str, bytes]) -> dict[str, bytes] | None:
    """Replace this. Tensors are dense, row-major and little-endian. None declines the case."""
    if case["dtype"] != "f32" or case["op"] not in ("leaky_relu", "leaky_relu_grad"):
        return None
    slope = case["attributes"]["negative_slope"]
    x = array("f", inputs["x"])
    if case["op"] == "leaky_relu":
        return {"y": array("f", (v if v > 0 else slope * v for v in x)).tobytes()}
    dy = array("f", inputs["dy"])
    return {"dx": array("f", (g if v > 0 else slope * g for g, v in zip(dy, x))).tobytes()}


def read_npy(path: Path) -> bytes:
    content = path.read_bytes()
    return content[10 + int.from_bytes(content[8:10], "little") :]


def write_npy(path: Path, dtype: str, shape: list[int], data: bytes) -> None:
    code = {"bf16": "u2", "bool": "b1"}.get(dtype) or f"{dtype[0]}{int(dtype[1:]) // 8}"
    header = f"{{'descr': '<{code}', 'fortran_order': False, 'shape': {tuple(shape)}}}\n".encode()
    path.write_bytes(b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + data)


def run_case(folder: Path) -> None:
    case = json.loads((folder / "case.json").read_bytes())
    outputs = None
    if all("file" in entry for entry in case["inputs"].values()):  # The others are lists.
        inputs = {name: read_npy(folder / entry["file"]) for name, entry in case["inputs"].items()}
        outputs = run_on_board(case, inputs)
    if outputs is None:
        (folder / "unsupported.txt").write_text("the board has no such kernel")
        return
    for name, entry in case["outputs"].items():
        if "file" in entry:  # The others are undefined in this case.
            write_npy(folder / entry["file"], entry["dtype"], entry["shape"], outputs[name])


def main(export: Path) -> None:
    for listed in json.loads((export / "gradgate-manifest.json").read_bytes())["cases"]:
        run_case(export / listed["folder"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: board_runner.py EXPORT")
    main(Path(sys.argv[1]))

"""The published schema describes every key that gradgate writes, and the stored results too."""

import json
from pathlib import Path

import pytest

jsonschema = pytest.importorskip("jsonschema")

ROOT = Path(__file__).parents[2]
SCHEMA = (ROOT / "docs" / "results.schema.json").read_text()
STORED = sorted((ROOT / "reports" / "tests" / "data").glob("*.json"))
FAULTY = "--backend zoo:channel_tail_skipped --op fused_batch_norm_grad --dtype f32 --cases 30"


def closed(part):
    return part | {"additionalProperties": False} if "required" in part else part


def errors_in(results):
    schema = json.loads(SCHEMA, object_hook=closed)
    jsonschema.Draft202012Validator.check_schema(schema)
    return [one.message for one in jsonschema.Draft202012Validator(schema).iter_errors(results)]


@pytest.mark.parametrize(
    "command",
    [
        f"run {FAULTY} --level quick --op relu --backend cpu",
        f"run {FAULTY} --level quick --shard 1/2",
        "run --backend zoo:drops_last_row --op fused_batch_norm_grad --dtype f16 --cases 5",
        "bench --op relu --dtype f32 --shape 64x64",
    ],
)
def test_new_results_fit(run_gradgate, command):
    _, results = run_gradgate(*command.split())
    assert results["groups"]
    assert errors_in(results) == []


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_stored_results_fit(path):
    assert errors_in(json.loads(path.read_text())) == []


def test_spoilt_results_do_not():
    results = json.loads(STORED[0].read_text())
    del results["findings"]
    results["groups"][0]["pass"] = -1
    assert len(errors_in(results)) == 2

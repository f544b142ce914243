import gzip
import json

import pytest

from loadtest.errors import BenchError
from loadtest.grading.cases import BUILT_IN_CASES, read_cases

CLEAN = BUILT_IN_CASES.read_bytes()
CASE = json.loads(CLEAN.splitlines()[0])


def with_parameters(parameters):
    return json.dumps(CASE | {"tools": [{"function": {"name": "f", "parameters": parameters}}]})


@pytest.mark.parametrize(("name", "pack"), [("c.jsonl", bytes), ("c.jsonl.gz", gzip.compress)])
def test_a_file_saved_on_windows_reads_as_a_clean_one(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n \r\n")))
    assert read_cases(tmp_path / name) == read_cases(BUILT_IN_CASES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no case"),
        ("\n{", "line 2: Invalid JSON"),
        ('\n\n{"id": 1,}', "line 3: Invalid JSON: trailing comma at column 10"),
        (json.dumps([CASE], indent=1), "give one whole object on each line"),
        (
            json.dumps(CASE | {"expected": [{"f": {"n": [float("nan")]}}]}),
            "expected.0: JSON has no",
        ),
        (json.dumps(CASE | {"expected": None}), "line 1: expected"),
        (json.dumps(CASE | {"tools": [{"name": "f"}]}), "line 1: tools.0: a tool is"),
        (with_parameters({"type": "dict"}), "not a JSON Schema"),
        (with_parameters({"default": float("inf")}), "line 1: tools.0: JSON has no NaN"),
        (with_parameters({"$ref": "urn:elsewhere"}), "outside the schema"),
        (f"{json.dumps(CASE)}\n{json.dumps(CASE)}", "line 2: the id 'enum' is used twice"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "c.jsonl").write_text(text)
    with pytest.raises(BenchError, match=message):
        read_cases(tmp_path / "c.jsonl")


def test_a_cut_archive_is_refused(tmp_path):
    (tmp_path / "c.jsonl.gz").write_bytes(gzip.compress(CLEAN)[:-40])
    with pytest.raises(BenchError, match="cannot read"):
        read_cases(tmp_path / "c.jsonl.gz")

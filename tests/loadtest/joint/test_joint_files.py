import json
from pathlib import Path

import pytest

from loadtest.joint.cases import DEFAULT_FORMAT
from tests.loadtest.labelled_model import fraction, read
from tests.loadtest.mock_endpoint import Answer

CASE = {
    "id": "mine",
    "messages": [{"role": "user", "content": "How many?"}],
    "tools": [{"type": "function", "function": {"name": "count"}}],
}
OWN = {"type": "object", "required": ["own"]}
SHARED = {"type": "object", "required": ["shared"]}
ONLY_BOTH = "--cases", "mine.jsonl", "--arms", "both", "--budgets", "none", "--no-warm"


def wrapped(schema):
    return {"type": "json_schema", "json_schema": {"name": "mine", "schema": schema}}


def save(name, value):
    Path(name).write_text("\r\n" + json.dumps(value) + "\r\n\r\n", encoding="utf-8-sig")


@pytest.mark.parametrize(
    ("fields", "shared", "schema"),
    [
        ({}, None, DEFAULT_FORMAT),
        ({}, SHARED, SHARED),
        ({"format": None, "answer": None}, wrapped(SHARED), SHARED),
        ({"format": OWN}, SHARED, OWN),
        ({"response_format": wrapped(OWN)}, SHARED, OWN),
    ],
)
def test_a_case_has_its_own_format_or_the_shared_one(mock, bench, fields, shared, schema):
    save("mine.jsonl", CASE | fields)
    save("format.json", shared)
    flags = ["--format", "format.json"] if shared else []
    assert bench("joint", *ONLY_BOTH, *flags, "--html", "run.html").exit_code == 0
    assert [body["response_format"]["json_schema"]["schema"] for body in mock.requests] == [schema]


@pytest.mark.parametrize(
    ("text", "fits", "right"),
    [('{"n": 3, "why": "I counted."}', 1, 1), ('{"n": "3"}', 1, 0), ("{}", 1, 0), ("[3]", 0, 0)],
)
def test_only_labelled_keys_decide_what_is_right(mock, bench, text, fits, right):
    save("mine.jsonl", CASE | {"format": {"type": "json_object"}, "answer": {"n": [2, 3]}})
    mock.answer = lambda body: Answer(content=text)
    bench("joint", *ONLY_BOTH, "--json", "run.json")
    both = read("run.json")["summary"]["arms"]["both"]
    assert (fraction(both["fit"]["every"]), fraction(both["right"])) == ((fits, 1), (right, 1))


@pytest.mark.parametrize(
    ("fields", "flags", "message"),
    [
        ({"format": {"type": "text"}}, [], "line 2: format: not a JSON Schema"),
        ({"response_format": {"type": "json_schema"}}, [], "line 2: response_format: a format is"),
        ({"answer": {"n": 3}}, [], "line 2: answer.n"),
        ({"answer": {}}, [], "line 2: answer"),
        ({}, ["--format", "absent.json"], "cannot read absent.json"),
        ({}, ["--format", "list.json"], "--format list.json"),
        ({}, ["--arms", "tools,neither"], "--arms 'neither'"),
        ({}, ["--arms", "tools", "--budgets", "2"], "add it to --arms"),
        ({}, ["--budgets", "8", "--max-tokens", "8"], "not below --max-tokens 8"),
        ({}, ["--extra-body", '{"response_format": {}}'], "use --format"),
        ({}, ["--json", "mine.jsonl"], "is an input"),
        ({}, ["--from", "run.json"], "give either --url"),
    ],
)
def test_bad_input_gets_one_line_before_any_request(mock, bench, fields, flags, message):
    save("mine.jsonl", CASE | fields)
    save("list.json", [])
    result = bench("joint", "--cases", "mine.jsonl", *flags)
    assert (result.exit_code, len(result.stderr.splitlines()), mock.requests) == (1, 1, [])
    assert message in result.stderr


def test_a_server_that_fails_every_request_stops_the_run(mock, bench):
    mock.answer = lambda body: Answer(content="down", status=500)
    result = bench("joint", "--json", "run.json")
    assert (result.exit_code, Path("run.json").exists()) == (1, False)
    assert "requests keep failing: HTTP 500: down" in result.stderr

import json

import pytest
from typer.testing import CliRunner

from serve.cli.main import app
from serve.tool_files import read_tools

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
OPENAI = {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}
MCP = {"tools": [{"name": "weather", "inputSchema": SCHEMA}]}
PASSED = 'ok       weather  {"city": ""}\n1 compiled, 0 refused\n'


@pytest.fixture
def check(tmp_path):
    def run(content, name="weather.json", *flags):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return CliRunner().invoke(app, ["check", str(path), *flags])

    return run


@pytest.mark.parametrize(
    "document",
    [
        SCHEMA,
        OPENAI,
        [OPENAI],
        {"model": "any", "tools": [OPENAI]},
        [{"type": "function", "name": "weather", "parameters": SCHEMA}],
        [{"name": "weather", "input_schema": SCHEMA}],
        MCP,
        {"jsonrpc": "2.0", "id": 1, "result": MCP},
    ],
)
def test_reads_each_kind_of_file(check, document):
    result = check(document)
    assert (result.exit_code, result.output) == (0, PASSED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["tools.json", "tools.YML"])
def test_reads_files_as_windows_saves_them(check, encoding, name):
    text = "\r\n" + json.dumps([OPENAI], indent=2).replace("\n", "\r\n")
    assert check(text.encode(encoding), name).output == PASSED


@pytest.mark.parametrize(
    ("piped", "status", "said"),
    [
        (json.dumps(MCP), 0, PASSED),
        (json.dumps(SCHEMA), 0, 'ok       stdin  {"city": ""}'),
        ("", 2, "standard input, line 1, column 1: not JSON"),
        ("[]", 2, "standard input holds neither"),
    ],
)
def test_a_dash_reads_standard_input(piped, status, said):
    result = CliRunner().invoke(app, ["check", "-"], input=piped)
    assert result.exit_code == status
    assert said in result.output


def test_reads_schemas_as_the_server_does(check):
    loose = {"type": "OBJECT", "properties": {"city": {"type": "str", "required": True}}}
    assert check([{"name": "weather", "inputSchema": loose}]).output == PASSED


def test_yaml_scalars_mean_what_they_do_in_json(tmp_path):
    path = tmp_path / "schema.yaml"
    path.write_text("enum: [no, on, 2024-01-01, 12:30, 010, 1e3, true, ~]\nproperties: {404: {}}")
    assert read_tools(path)[0].schema == {
        "enum": ["no", "on", "2024-01-01", "12:30", "010", 1000.0, True, None],
        "properties": {"404": {}},
    }


def test_a_refusal_fails_the_command_and_names_stay_text(check):
    empty = {**SCHEMA, "properties": {"city": {"enum": []}}}
    result = check([{"name": "[red]\x1b[2J", "parameters": empty}, {"name": "ping"}])
    assert result.exit_code == 1
    assert result.output.splitlines() == [
        r"refused  [red]\x1b[2J  /properties/city: enum is empty, so no call can fit; "
        "list at least one value",
        "ok       ping  {}",
        "1 compiled, 1 refused",
    ]


def test_report_lists_what_is_not_enforced(check):
    result = check({"pattern": r"(a)\1"}, "a.json", "--on-unsupported", "report")
    assert result.exit_code == 0
    assert "skipped  a  (root): pattern" in result.output


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b'{"a": 1,\n}', "a.json", "line 2, column 1: not JSON"),
        (b"a: [1", "a.yaml", "line 1: not YAML"),
        (b'{"title": "\xe9"}', "a.json", "not UTF-8"),
        (b"[" * 100_000, "a.json", "nests too deeply"),
        ([], "a.json", "neither a schema nor a list of tools"),
        ([{"parameters": {}}], "a.json", "tool 1: a tool is an object with a name"),
        ([OPENAI, OPENAI], "a.json", "tool 2: the name 'weather' is used twice"),
        ({"jsonrpc": "2.0", "error": {}}, "a.json", "not a reply that lists tools"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_clear_line(check, content, name, cause):
    result = check(content, name)
    assert result.exit_code == 2
    assert cause in result.output

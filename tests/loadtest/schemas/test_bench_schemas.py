import json

from typer.testing import CliRunner

from serve.cli.main import app

CASES = [
    {"id": "bounds", "schema": {"type": "integer", "maximum": 5}, "valid": [5], "invalid": [6]},
    {"id": "unique", "schema": {"type": "array", "uniqueItems": True}, "invalid": [[1, 1]]},
    {"id": "<b>mislabelled", "schema": {"type": "null"}, "valid": [1]},
    {"id": "empty", "schema": {"enum": []}},
]


def test_judges_each_engine_on_each_schema(tmp_path):
    cases, figures, page = (tmp_path / name for name in ("mine.jsonl", "run.json", "run.html"))
    cases.write_text("\r\n\r\n".join(map(json.dumps, CASES)), encoding="utf-8-sig")
    flags = ["--json", str(figures), "--html", str(page)]
    result = CliRunner().invoke(app, ["bench", "schemas", str(cases), *flags])
    assert result.exit_code == 0, result.output
    ours, xgrammar, llguidance = (
        [outcome["verdict"] for outcome in trials["outcomes"]]
        for trials in json.loads(figures.read_text())["trials"]
    )
    assert ours == ["pass", "pass", "rejects valid", "refused"]
    assert xgrammar[:2] == ["pass", "accepts invalid"]
    assert llguidance[:2] == ["pass", "refused"]
    assert "50.00%" in result.output
    assert "&lt;b&gt;mislabelled" in page.read_text()


def test_a_bad_line_is_named(tmp_path):
    cases = tmp_path / "mine.jsonl"
    cases.write_text(json.dumps(CASES[0]) + '\n{"id": "no schema"}\n')
    result = CliRunner().invoke(app, ["bench", "schemas", str(cases)])
    assert result.exit_code == 1
    assert "line 2: schema: Field required" in result.output

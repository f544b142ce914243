import base64
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from serve.calibration import Calibration
from serve.cli.main import app
from tests.loadtest.calibrate.labelled import overconfident, record, repeated, write

HERE = Path(__file__).parent


@pytest.fixture
def calibrate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(lines, *flags):
        path = write(lines) if isinstance(lines, list) else lines
        arguments = ["bench", "calibrate", "--decisions", *map(str, (path, *flags))]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


def findings(name="run.json"):
    return json.loads(Path(name).read_text())["findings"]


def test_the_server_reads_what_the_benchmark_fitted(calibrate):
    lines = overconfident(300, 3, model="m") + repeated(0.9, 60, 0, kind="enum")
    result = calibrate(lines, "--save-calibration", "t.json", "--json", "run.json")

    assert result.exit_code == 0
    tool = findings()["tool"]
    fitted = tool["temperature"]["value"]
    assert Calibration.read(Path("t.json")) == Calibration(model="m", temperatures={"tool": fitted})
    assert 2.3 < fitted < 4
    before, after = (tool[when]["metrics"] for when in ("before", "after"))
    assert after["log_loss"]["value"] < 0.8 * before["log_loss"]["value"]
    assert after["accuracy"] == before["accuracy"]
    assert "enum: no temperature was fitted: the model is right in every case" in result.stdout


def test_version_1_is_still_what_is_written(tmp_path):
    path = tmp_path / "t.json"
    Calibration(model="example/model", temperatures={"tool": 1.75, "enum": 0.8}).write(path)
    assert path.read_text() == (HERE / "calibration_v1.json").read_text()


def test_stored_version_1_decisions_are_read(calibrate):
    assert calibrate(HERE / "decisions_v1.jsonl", "--json", "run.json").exit_code == 0
    accuracy = {kind: found["served"]["accuracy"]["value"] for kind, found in findings().items()}
    assert accuracy == {"tool": 0.5, "boolean": 1}


def test_without_a_fit_an_earlier_calibration_is_kept(calibrate):
    Path("t.json").write_text("earlier")
    result = calibrate(repeated(0.9, 60, 0), "--save-calibration", "t.json")
    assert (result.exit_code, Path("t.json").read_text()) == (1, "earlier")
    assert "t.json was not written" in result.stderr


@pytest.mark.parametrize(
    ("gate", "passes", "fails"),
    [
        ("--min-accuracy", 0.75, 0.76),
        ("--max-brier", 0.421, 0.419),
        ("--max-log-loss", 0.655, 0.654),
        ("--max-ece", 0.151, 0.149),
    ],
)
def test_each_gate_decides_the_exit_status(calibrate, gate, passes, fails):
    lines = repeated(0.9, 6, 2)
    assert calibrate(lines, gate, passes).exit_code == 0
    failed = calibrate(lines, gate, fails, "--json", "run.json")
    assert failed.exit_code == 3
    assert str(fails) in failed.stderr
    assert json.loads(Path("run.json").read_text())["gates"][0]["passed"] is False


def test_a_gate_can_judge_the_fitted_posteriors(calibrate):
    lines = repeated(0.999, 150, 50)
    assert calibrate(lines, "--max-ece", 0.15).exit_code == 3
    assert calibrate(lines, "--max-ece", 0.15, "--gate-on", "fitted").exit_code == 0


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--max-log-loss", 9], "some labels have no logprob"),
        (["--max-ece", 1, "--gate-on", "fitted"], "no temperature was fitted"),
        (["--max-ece", 1, "--kinds", "tool,enum"], "enum decisions could not be measured"),
    ],
)
def test_a_gate_that_cannot_be_measured_neither_passes_nor_fails(calibrate, flags, why):
    lines = [*repeated(0.9, 6, 2), record({"a": 0.6, "b": 0.4}, unscored=["c"], label="c")]
    result = calibrate(lines, *flags)
    assert result.exit_code == 1
    assert why in result.stderr
    assert 'labels that went unscored: 1, such as "c" in decision 9' in result.stdout


def test_a_decision_without_rivals_earns_no_credit(calibrate):
    result = calibrate([*repeated(0.9, 1, 1), record({"a": 1}, label="a")], "--json", "run.json")
    assert findings()["tool"]["served"]["accuracy"]["value"] == 0.5
    assert "left out, 1: fewer than two options" in result.stdout


def test_a_file_saved_on_windows_gives_the_same_findings(calibrate):
    calibrate(overconfident(80, 3), "--json", "clean.json")
    text = Path("in.jsonl").read_text().replace("\n", " \n\n")
    Path("saved.jsonl").write_text(text, encoding="utf-8-sig", newline="\r\n")
    calibrate("saved.jsonl", "--json", "run.json")
    assert findings() == findings("clean.json")


GOOD = record({"a": 0.6, "b": 0.4}, label="a")


@pytest.mark.parametrize(
    ("line", "flags", "message"),
    [
        (record({"a": 0.6, "b": 0.4}), [], "in.jsonl, line 2: label: Field required"),
        (
            GOOD | {"options": [{"value": "a", "logprob": 0.6}]},
            [],
            "line 2: options.0.logprob: 0.6",
        ),
        (GOOD | {"options": [{"value": "a", "logprob": float("nan")}]}, [], "logprob: nan"),
        (GOOD | {"unscored": ["a"]}, [], 'line 2: the option "a" is listed twice'),
        (GOOD | {"label": None}, [], "line 2: the label is empty"),
        (GOOD | {"label": ""}, [], "line 2: the label is empty"),
        (GOOD | {"temperature": 0}, [], "line 2: temperature"),
        (GOOD | {"format_version": 2}, [], "line 2: format_version"),
        (GOOD | {"model": "one"}, ["--model", "two"], "both 'one' and 'two'"),
        (GOOD, ["--kinds", "tools"], "--kinds 'tools'"),
        (GOOD, ["--kinds", "enum"], "no labelled decision"),
        (GOOD, ["--limit", 1], "go with --url"),
        (GOOD, ["--save-calibration", "in.jsonl"], "in.jsonl is an input"),
        (GOOD, ["--decisions", "gone.jsonl"], "cannot read gone.jsonl"),
    ],
)
def test_bad_input_gets_one_line(calibrate, line, flags, message):
    result = calibrate([GOOD, line], *flags)
    assert result.exit_code == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_the_page_has_both_diagrams_the_threshold_and_an_earlier_run(calibrate):
    calibrate(repeated(0.9, 3, 1), "--json", "old.json")
    lines = [*overconfident(120, 3), record({"a": 0.6, "b": 0.4}, kind="enum", label="<script>")]
    flags = "--target-accuracy", 0.7, "--against", "old.json", "--json", "run.json"
    assert calibrate(lines, *flags, "--html", "page.html").exit_code == 0

    page = Path("page.html").read_text()
    threshold = findings()["tool"]["after"]["threshold"]["confidence"]
    assert f"<td>{threshold}</td>" in page
    assert "old: all, as served" in page
    assert "&lt;script&gt;" in page and "<script>" not in page
    tool, enum = (base64.b64decode(svg).decode() for svg in re.findall(r'base64,([^"]+)', page))
    for text in "Reliability: held-out tool", "Accuracy against coverage", f"threshold {threshold}":
        assert text in tool
    assert "Reliability: all enum" in enum

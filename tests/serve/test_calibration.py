import json
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from serve.calibration import Calibration
from serve.errors import StartupError

VERSION_1 = Path(__file__).parents[1] / "loadtest/calibrate/calibration_v1.json"


def test_a_stored_version_1_file_is_read():
    calibration = Calibration.read(VERSION_1)
    assert calibration.model == "example/model"
    assert [calibration.temperature(kind) for kind in ("tool", "enum", "key")] == [1.75, 0.8, 1.0]


def test_an_empty_calibration_changes_nothing_and_cannot_be_changed():
    calibration = Calibration()
    assert calibration.temperature("tool") == 1.0
    with pytest.raises(ValidationError):
        calibration.temperatures = {"tool": 2.0}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same(tmp_path, encoding):
    path = tmp_path / "saved.json"
    path.write_text(f"\n{VERSION_1.read_text()}\n", encoding=encoding, newline="\r\n")
    assert Calibration.read(path) == Calibration.read(VERSION_1)


def with_temperatures(**temperatures):
    return json.dumps({"format_version": 1, "temperatures": temperatures})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_temperatures(tool=0), r"temperatures\.tool: got 0\. .* greater than 0"),
        (with_temperatures(tool=2, enum=-1.5), r"temperatures\.enum: got -1\.5\."),
        (with_temperatures(tool=float("nan")), "got NaN"),
        (with_temperatures(tool=float("inf")), "got Infinity"),
        (with_temperatures(tool=True), "got true"),
        (with_temperatures(tool="1,5"), 'got "1,5"'),
        (with_temperatures(tools=2), r"got \"tools\"\. .*'call', 'tool'"),
        ('{"format_version": 2, "scales": []}', "format_version 2.*upgrade"),
        ('{"format_version": 1, "benchmark": "calibrate"}', "not a calibration.*--save-calib"),
        ('{"temperatures": {"tool": 2}}', "not a calibration"),
        ("[1.5]", "not a calibration"),
        ("", "not JSON"),
    ],
)
def test_a_bad_file_gets_one_line_that_says_why(tmp_path, text, message):
    path = tmp_path / "bad.json"
    path.write_text(text)
    with pytest.raises(StartupError, match=message) as raised:
        Calibration.read(path)
    assert str(path) in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(StartupError, match=r"cannot read .*gone\.json: No such file"):
        Calibration.read(tmp_path / "gone.json")


def test_the_reader_is_light_to_import():
    script = "import sys, serve.calibration; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "torch", "ray", "vllm", "loadtest", "closer"} & set(loaded)

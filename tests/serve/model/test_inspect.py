import json

import pytest
from typer.testing import CliRunner

from serve.cli.main import app
from serve.errors import StartupError
from tests.support.families import FAMILIES
from tests.support.families.derived import DERIVED, chat_template

UNKNOWN = chat_template("<run>{{ f.name }} {{ f.arguments | tojson(indent=2) }}</run>")


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def model(tmp_path, load_tokenizer):
    """Makes a folder with no weights."""

    def make(template, architecture="LlamaForCausalLM"):
        load_tokenizer("toolless")[0].save_pretrained(tmp_path)
        (tmp_path / "chat_template.jinja").write_text(template)
        (tmp_path / "config.json").write_text(json.dumps({"architectures": [architecture]}))
        return tmp_path

    return make


def test_a_model_is_described_without_its_weights(model):
    folder = model(DERIVED["tags"].template)
    report = json.loads(run("inspect", folder, "--json"))
    assert (report["dialect"], report["reasoning"]) == ("derived-tags", True)
    assert "<parameter=city>Oslo</parameter>" in report["call"]
    assert "<parameter=city>Paris</parameter>" in report["prompt"]
    text = run("inspect", folder)
    for part in ("derived from the template", "<seed:think> ... </seed:think>", "as it is"):
        assert part in text


def test_the_fallback_says_how_history_is_reshaped(model):
    report = json.loads(run("inspect", model(FAMILIES["generic"].template), "--json"))
    assert (report["dialect"], report["reasoning"]) == ("generic", False)
    assert "A system message becomes a user's." in report["history"]


def test_a_model_that_vllm_renders_is_shown_as_it_is_served(model):
    folder = model(FAMILIES["hermes"].template, "DeepseekV4ForCausalLM")
    report = json.loads(run("inspect", folder, "--json"))
    assert (report["dialect"], report["reasoning"]) == ("deepseek-v4", True)


def test_it_stops_where_serving_would_and_takes_the_same_ways_out(model, tmp_path):
    folder = model(UNKNOWN)
    with pytest.raises(StartupError, match="cannot follow"):
        run("inspect", folder)
    assert "Dialect:  generic" in run("inspect", folder, "--dialect", "generic")
    marks = {"opener": "<run>", "before_arguments": " ", "closer": "</run>", "signature": ["<run>"]}
    empty = dict.fromkeys(("before_name", "after_arguments", "between_calls"), "")
    (config := tmp_path / "own.yaml").write_text(
        json.dumps({"dialects": [{"name": "run"} | marks | empty]})
    )
    assert "Dialect:  run" in run("inspect", folder, "--config", config)


def test_a_folder_without_a_tokenizer_gets_a_clear_error(tmp_path):
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(StartupError, match="cannot load the tokenizer"):
        run("inspect", tmp_path)


def test_a_folder_of_templates_is_compared_with_what_callseal_writes(tmp_path):
    templates = {
        "derived": "\ufeff" + DERIVED["numbered"].template.replace("\n", "\r\n"),
        "unlisted": FAMILIES["deepseek-v3"].template,
        "unlike": FAMILIES["harmony"].template,
        "plain": FAMILIES["generic"].template,
        "unknown": UNKNOWN,
        "broken": "{% if %}",
    }
    for name, template in templates.items():
        (tmp_path / f"{name}.jinja").write_text(template, newline="")
    rows = json.loads(run("inspect-templates", tmp_path, "--json"))
    assert [(row["dialect"], row["prompt"], row["call_text"]) for row in rows] == [
        (None, None, None),
        ("derived-json", "equal", "equal"),
        ("generic", None, None),
        (None, None, None),
        ("harmony", "equal", "differs"),
        ("deepseek-v3", "differs", "equal"),
    ]
    text = run("inspect-templates", tmp_path)
    assert "4 of 6 templates write calls. 3 of them get a native dialect, and 2 with equal" in text
    with pytest.raises(StartupError, match="neither a template nor a folder"):
        run("inspect-templates", tmp_path / "missing")

import json
from statistics import fmean

import pytest
from typer.testing import CliRunner

from loadtest.client.reply import Call, Piece
from loadtest.errors import BenchError
from loadtest.grading.validity import calls_fault
from loadtest.reciter.build import build
from loadtest.reciter.cases import recitations
from loadtest.reciter.vocabulary import cut_down, load_tokenizer
from loadtest.speed.prompts import with_tag
from serve.cli.main import app
from serve.model.hub import find_model
from tests.support.models import GRANITE, build_toolless_model

CASES = recitations()
FEW = [CASES[0], CASES[5]]


def of_kind(kind):
    return [case for case in CASES if case.kind == kind]


@pytest.fixture(scope="module")
def source():
    return str(find_model(GRANITE))


@pytest.fixture(scope="module")
def granite(source):
    return load_tokenizer(source)


def test_every_learnt_call_fits_its_tool():
    for case in filter(lambda case: case.call, CASES):
        call = Call(case.call["name"], [Piece(0, json.dumps(case.call["arguments"]))])
        assert calls_fault([call], case.request["tools"]) is None


def test_the_cases_have_the_documented_sizes(granite):
    def tokens(value):
        return len(granite.encode(json.dumps(value)))

    markup = 5  # The call's tags and line ends, and the end of the reply.
    assert 35 <= markup + fmean(tokens(case.call) for case in of_kind("short")) <= 40
    assert {len(case.call["arguments"]) for case in of_kind("short")} == {2, 3, 4}
    assert all(260 <= tokens(case.call) <= 280 for case in of_kind("code"))
    assert all(180 <= tokens(case.content) <= 220 for case in of_kind("chat"))
    for case in of_kind("edit"):
        _, old, new = case.call["arguments"].values()
        assert old in case.request["messages"][0]["content"]
        assert old != new
        assert 190 <= tokens(old) + tokens(new) <= 210


def test_a_cut_vocabulary_splits_its_texts_as_before_and_spells_any_other(granite):
    texts = [case.content or json.dumps(case.call) for case in CASES] + ["<tool_call>"]
    cut = cut_down(granite, texts)
    assert len(cut) < len(granite) / 10
    assert list(map(cut.tokenize, texts)) == list(map(granite.tokenize, texts))
    assert cut.decode(cut.encode("Zażółć 犬 🙂")) == "Zażółć 犬 🙂"


def test_the_saved_model_recites_and_the_seed_fixes_its_weights(source, tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    first, second = tmp_path / "first", tmp_path / "second"
    for folder in first, second:
        build(source, FEW, folder, steps=200, seed=0)
    assert len({(folder / "model.safetensors").read_bytes() for folder in (first, second)}) == 1

    tokenizer = AutoTokenizer.from_pretrained(first)
    model = AutoModelForCausalLM.from_pretrained(find_model(str(first)))
    for case in FEW:
        prompt = tokenizer.apply_chat_template(
            with_tag(case.request["messages"], "\n\n(ref q r s)"),
            tools=case.request["tools"],
            add_generation_prompt=True,
            return_tensors="pt",
        )
        reply = model.generate(**prompt, max_new_tokens=60)[0, prompt.input_ids.shape[1] :]
        call = f"<tool_call>\n{json.dumps(case.call)}\n</tool_call>"
        assert tokenizer.decode(reply) == call + tokenizer.eos_token


def test_a_model_that_has_not_learnt_is_not_saved(source, tmp_path):
    with pytest.raises(BenchError, match="did not learn short-1, short-6; raise --steps"):
        build(source, FEW, tmp_path, steps=2, seed=0)
    assert not any(tmp_path.iterdir())


def test_what_cannot_make_a_model_is_refused_in_one_line(source, tmp_path):
    def refusal(tokenizer, out):
        result = CliRunner().invoke(app, ["bench", "reciter", str(tokenizer), str(out)])
        assert result.exit_code == 1
        return result.stderr.splitlines()[-1]

    toolless, empty = build_toolless_model(tmp_path / "toolless"), tmp_path / "empty"
    assert "is not empty" in refusal(source, toolless)
    assert "cannot load a tokenizer" in refusal(empty, empty)
    assert "does not write a tool call" in refusal(toolless, empty)

"""LoRA adapters with random weights, and what must hold of any engine that serves them."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from serve.model.families import HERMES
from tests.support.chat import assert_executable, calls_of, essence, named, tool, user
from tests.support.distributions import ACCEPTED

NAMES = ("legal", "medical")
RANK, ALPHA = 4, 8
_TARGETS = ("q_proj", "v_proj", "down_proj", "lm_head", "embed_tokens")
_WEIGHTS = "model.safetensors"
_FLAGS = tool("flags", {key: {"type": "boolean"} for key in "abcdef"}, "abcdef")
_CALL = {
    "messages": user("Hello."),
    "tools": [_FLAGS],
    "tool_choice": named(_FLAGS),
    "temperature": 0,
}


def build_adapter(model, folder, seed=0):
    """As PEFT saves one. Under `merged/` is the model that it stands for."""
    import torch
    from safetensors.torch import load_file, save_file

    generator, weights, adapter = torch.manual_seed(seed), load_file(model / _WEIGHTS), {}
    for name, weight in weights.items():
        if (module := name.removesuffix(".weight")).endswith(_TARGETS):
            down = 0.2 * torch.randn(RANK, weight.shape[1], generator=generator)
            up = 0.2 * torch.randn(weight.shape[0], RANK, generator=generator)
            parts = {"lora_A.weight": down, "lora_B.weight": up}
            if module.endswith("embed_tokens"):
                parts = {"lora_embedding_A": up.T, "lora_embedding_B": down.T}
            adapter |= {f"base_model.model.{module}.{k}": v.contiguous() for k, v in parts.items()}
            weights[name] = weight + ALPHA / RANK * up @ down
    shutil.copytree(model, folder / "merged", ignore=shutil.ignore_patterns(_WEIGHTS))
    save_file(weights, folder / "merged" / _WEIGHTS, {"format": "pt"})
    save_file(adapter, folder / "adapter_model.safetensors")
    settings = {"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA, "target_modules": _TARGETS}
    (folder / "adapter_config.json").write_text(json.dumps(settings))
    return folder


def lora_modules(model, folder):
    """The flag for a server that runs in `folder`."""
    built = [build_adapter(model, folder / name, seed) for seed, name in enumerate(NAMES, 1)]
    return ["--lora-modules", *(f"{each.name}={each}" for each in built)]


def references(stack):
    from tests.support.reference_scores import Reference

    merged = {name: stack.log.parent / name / "merged" for name in NAMES}
    return {name: Reference(each) for name, each in {stack.model: stack.model, **merged}.items()}


def assert_each_model_makes_its_own_call(stack, rounds):
    """Alone and without drafts, and then in one batch with the others, where all draft."""
    models = [stack.model, *NAMES]
    alone = [stack.post(**_CALL, model=model, jump=False).json() for model in models]
    for model, reply in zip(models, alone, strict=True):
        assert reply["model"] == model
        assert_executable(reply["choices"][0], [_FLAGS])
    assert len({repr(calls_of(reply["choices"][0])) for reply in alone}) == len(models)

    before = stack.total(ACCEPTED)
    with ThreadPoolExecutor(len(models)) as pool:
        together = pool.map(lambda model: stack.post(**_CALL, model=model).json(), models * rounds)
        assert list(map(essence, together)) == list(map(essence, alone)) * rounds
    assert stack.has_grown(ACCEPTED, before)


def assert_scores_are_those_of_the_merged_models(stack):
    def choice(model):
        kinds = {"kinds": ["boolean"]}
        return stack.post(**_CALL, model=model, choice_logprobs=kinds).json()["choices"][0]

    expected = references(stack)
    with ThreadPoolExecutor(len(expected)) as pool:
        choices = list(pool.map(choice, expected))
    for reference, made in zip(expected.values(), choices, strict=True):
        text = HERMES.write_call("flags", made["message"]["tool_calls"][0]["function"]["arguments"])
        assert len(made["choice_logprobs"]) == 6
        for record in made["choice_logprobs"]:
            lead = f'"{record["pointer"][1:]}": '
            written = text[: text.index(lead) + len(lead)]
            odds = reference.probabilities(_CALL["messages"], [_FLAGS], written, ["true", "false"])
            posteriors = [option["posterior"] for option in record["options"]]
            assert posteriors == pytest.approx([p / sum(odds) for p in odds], abs=0.01)


def assert_prompts_score_as_in_the_merged_models(stack):
    tokens = list(range(20, 32))

    def scores(model):
        body = {"model": model, "prompt": tokens, "echo": True, "logprobs": 0, "max_tokens": 0}
        (choice,) = stack.http.post("/v1/completions", json=body).json()["choices"]
        return choice["logprobs"]["token_logprobs"][1:]

    expected = references(stack)
    with ThreadPoolExecutor(len(expected)) as pool:
        for reference, found in zip(expected.values(), pool.map(scores, expected), strict=True):
            assert found == pytest.approx(reference.logprobs(tokens), abs=0.01)

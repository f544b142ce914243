"""Naming LoRA adapters. One that cannot be served stops the start-up."""

import json
import re
import shutil

import pytest

from serve.engine.lora_files import find_adapters
from serve.errors import StartupError
from tests.support.adapters import build_adapter
from tests.support.models import save_random_weights


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_random_weights(folder, 16, 0, 1)
    return folder


@pytest.fixture
def adapter(model, tmp_path):
    return build_adapter(model, tmp_path / "legal")


def test_the_file_and_each_form_of_vllms_flag_name_the_same_adapters(settings, adapter):
    entry = {"name": "a", "path": "legal", "base_model_name": "m"}
    for config in (
        settings(file="model: m\nadapters: {a: legal, b: ./legal}").config,
        settings("m", "--lora-modules", "a=legal", f"b={adapter}").config,
        settings("m", "--lora-modules", json.dumps(entry), "--lora-modules=b=legal").config,
    ):
        assert config.models[0].adapters == {"a": str(adapter), "b": str(adapter)}
        assert config.model_names == ("m", "a", "b")


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        (["m=legal"], "two models are called 'm'"),
        (["a=legal", "a=other"], "two adapters are called 'a'"),
        (["legal"], "give NAME=PATH"),
        (["a="], "--lora-modules"),
        (['{"name": "a", "path": "legal", "is_3d_lora_weight": true}'], "is not supported"),
        (["a=./gone"], "adapter 'a': cannot read"),
        (["a=legal/merged"], "give the folder that PEFT saved"),
    ],
)
def test_a_bad_adapter_is_named(settings, adapter, modules, message):
    with pytest.raises(StartupError, match=re.escape(message)):
        settings("m", "--lora-modules", *modules)


def test_an_adapter_of_another_model_is_refused(model, adapter, tmp_path):
    assert find_adapters({"a": str(adapter)}, model) == {"a": str(adapter)}
    save_random_weights(tmp_path / "larger", 32, 0, 1)
    with pytest.raises(StartupError, match="trained for another model: its lm_head"):
        find_adapters({"a": str(adapter)}, tmp_path / "larger")


def test_weights_that_did_not_download_are_refused(model, adapter):
    shutil.copyfile(adapter / "adapter_config.json", adapter / "adapter_model.safetensors")
    with pytest.raises(StartupError, match="is not a safetensors file"):
        find_adapters({"a": str(adapter)}, model)

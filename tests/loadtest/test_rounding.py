import pytest
import safetensors.torch as safetensors
import torch

from loadtest.errors import BenchError
from loadtest.quant.recipe import Recipe
from loadtest.quant.rounding import round_model
from loadtest.quant.weights import round_to_nearest

LINEAR = "model.layers.0.mlp.gate_proj.weight"
KEPT = "model.embed_tokens.weight", "lm_head.weight", "model.layers.0.mlp.gate.weight"


def random_weights(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "config.json").write_text("{}")
    (folder / "pytorch_model.bin").write_text("unrounded")
    tensors = {name: random_weights(4, 64).bfloat16() for name in (LINEAR, *KEPT)}
    safetensors.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def test_each_group_has_a_grid_of_its_own():
    weight = torch.tensor([[0, 0.9, 2.2, 3, -20, -4, 6, 10, 0, 0, 0, 0, 5]])
    expected = torch.tensor([[0.0, 1, 2, 3, -20, 0, 10, 10, 0, 0, 0, 0, 5]])
    torch.testing.assert_close(round_to_nearest(weight, 2, 4), expected)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_a_weight_moves_half_a_step_at_most_onto_one_of_few_levels(bits):
    weight = random_weights(3, 2, 1024)
    groups, rounded = (w.reshape(-1, 512) for w in (weight, round_to_nearest(weight, bits, 512)))
    for before, after in zip(groups, rounded, strict=True):
        step = (before.max() - before.min()) / (2**bits - 1)
        assert len(after.unique()) <= 2**bits
        assert (after - before).abs().max() <= 0.501 * step


def test_the_new_folder_differs_only_in_its_linear_weights(model, tmp_path):
    out = tmp_path / "int4"
    recipe = round_model(str(model), out, 4, 64)

    before, after = (safetensors.load_file(f / "model.safetensors") for f in (model, out))
    assert [name for name in before if not torch.equal(before[name], after[name])] == [LINEAR]
    assert after[LINEAR].dtype == torch.bfloat16
    assert len(after[LINEAR][0].unique()) <= 16
    assert {p.name for p in out.iterdir()} == {"config.json", "model.safetensors", "rounding.json"}
    assert len({path.stat().st_mode for path in out.iterdir()}) == 1
    assert Recipe.in_folder(out) == recipe
    error = (after[LINEAR].float() - before[LINEAR]).norm() / before[LINEAR].float().norm()
    assert recipe.relative_error == pytest.approx(float(error))
    with pytest.raises(BenchError, match="quantised already"):
        round_model(str(out), tmp_path / "twice", 4, 64)
    with pytest.raises(BenchError, match="exists; name a new folder"):
        round_model(str(model), out, 8, 64)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("model.safetensors", "cut short", "cannot round"),
        ("model.safetensors", None, "no linear weights"),
        ("config.json", None, "not a model's folder"),
        ("config.json", '{"quantization_config": {"bits": 4}}', "quantised already"),
    ],
)
def test_a_model_that_cannot_be_rounded_leaves_nothing(model, tmp_path, name, text, message):
    (model / name).unlink()
    if text:
        (model / name).write_text(text)
    with pytest.raises(BenchError, match=message):
        round_model(str(model), tmp_path / "out", 4, 64)
    assert list(tmp_path.iterdir()) == [model]

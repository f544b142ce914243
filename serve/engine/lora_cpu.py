"""LoRA's matrix products on a CPU, in place of vLLM's.

A row of the base model has the slot -1, for which vLLM's take the last adapter's weights."""

from typing import Any

import torch


def replace_cpu_kernels() -> None:
    from vllm.lora.ops.torch_ops import lora_ops
    from vllm.lora.punica_wrapper import punica_cpu

    for module in (lora_ops, punica_cpu):
        module.bgmv_shrink = _shrink
        module.bgmv_expand = _expand
        module.bgmv_expand_slice = _expand_slice


def _shrink(inputs: Any, weights: Any, output: Any, slots: Any, scaling: float = 1.0) -> None:
    output.zero_()
    _add_products(inputs, weights, output, slots, scaling)


def _expand(inputs: Any, weights: Any, output: Any, slots: Any, add_inputs: bool = True) -> None:
    _expand_slice(inputs, weights, output, slots, 0, weights.shape[-2], add_inputs)


def _expand_slice(
    inputs: Any,
    weights: Any,
    output: Any,
    slots: Any,
    start: int,
    width: int,
    add_inputs: bool = True,
) -> None:
    output = output[:, start : start + width]
    if not add_inputs:
        output.zero_()
    _add_products(inputs, weights, output, slots, 1.0)


def _add_products(inputs: Any, weights: Any, output: Any, slots: Any, scaling: float) -> None:
    # The two may be padded differently.
    width = min(weights.shape[-2], output.shape[1])
    for slot in set(slots.tolist()) - {-1}:
        rows = torch.nonzero(slots == slot)[:, 0]
        matrix = weights[slot].flatten(end_dim=-2)[:width].to(output.dtype)
        output[rows, :width] += scaling * (inputs[rows].to(output.dtype) @ matrix.T)

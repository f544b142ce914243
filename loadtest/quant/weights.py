"""Rounds the linear weights in a safetensors file. Only this module needs torch."""

import re
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from loadtest.errors import BenchError

_LINEAR = re.compile(r"weight$|\.experts\.\w*proj$")
# Quantisers leave these at full precision too.
_KEPT = re.compile(r"embed|wte|wpe|lm_head|conv|norm|router|\.gate\.weight$")


@dataclass
class Tally:
    tensors: int = 0
    squared_error: float = 0.0
    squared_weight: float = 0.0


def round_file(source: Path, target: Path, bits: int, group_size: int, tally: Tally) -> None:
    tensors = {}
    try:
        with safe_open(source, framework="pt") as file:
            metadata, names = file.metadata(), file.keys()
            for name in names:
                tensors[name] = weight = file.get_tensor(name)
                if _is_linear(name, weight):
                    tensors[name] = rounded = round_to_nearest(weight, bits, group_size)
                    tally.tensors += 1
                    tally.squared_error += float((rounded.float() - weight).square().sum())
                    tally.squared_weight += float(weight.float().square().sum())
        save_file(tensors, target, metadata)
    except SafetensorError as error:
        raise BenchError(f"cannot round {source}: {error}") from None


def round_to_nearest(weight: torch.Tensor, bits: int, group_size: int) -> torch.Tensor:
    """Each group of a row's inputs gets its own scale and whole zero point, as in GPTQ and AWQ."""
    width, top = weight.shape[-1], 2**bits - 1
    # Zeros leave a group's range as it is, since the range always holds zero.
    padded = torch.nn.functional.pad(weight.float(), (0, -width % group_size))
    groups = padded.unflatten(-1, (-1, group_size))
    low = groups.amin(-1, keepdim=True).clamp(max=0)
    high = groups.amax(-1, keepdim=True).clamp(min=0)
    scale = ((high - low) / top).clamp(min=torch.finfo(torch.float32).tiny)
    zero = (-low / scale).round()
    levels = ((groups / scale).round() + zero).clamp(0, top)
    return ((levels - zero) * scale).flatten(-2)[..., :width].to(weight.dtype).contiguous()


def _is_linear(name: str, weight: torch.Tensor) -> bool:
    named_so = _LINEAR.search(name) and not _KEPT.search(name)
    return bool(named_so and weight.ndim >= 2 and weight.is_floating_point())

"""With this folder on PYTHONPATH, vLLM's CPU build takes the path that GPUs take: the V2 model
runner under asynchronous scheduling. Triton interprets the runner's kernels, slowly."""

import gc
import os
import sys
from importlib.machinery import PathFinder
from types import SimpleNamespace

os.environ |= {"TRITON_INTERPRET": "1", "VLLM_USE_V2_MODEL_RUNNER": "1"}
gc.set_threshold(20_000)  # This file hides the one in quick_imports.


def offer_a_cpu_backend(triton_backends):
    """vLLM takes Triton to be usable on a CPU if it lists a backend for one."""
    inactive = SimpleNamespace(is_active=lambda: False)
    triton_backends.backends["cpu"] = SimpleNamespace(driver=inactive, compiler=None)


def accept_integer_masks(interpreter):
    """Triton's compiler does, and vLLM's kernel for grammar masks relies on it."""
    memory = interpreter._interpreter
    load, store = memory.load, memory.store
    memory.load = lambda addresses, mask, *rest: load(addresses, mask != 0, *rest)
    memory.store = lambda addresses, values, mask: store(addresses, values, mask != 0)


def schedule_asynchronously(cpu):
    adjust = cpu.CpuPlatform.check_and_update_config

    def adjust_the_rest(config):
        adjust(config)
        config.scheduler_config.async_scheduling = True

    cpu.CpuPlatform.check_and_update_config = staticmethod(adjust_the_rest)


class PatchOnImport:
    """A finder, since importing these modules here would cost every Python process seconds."""

    patches = {  # noqa: RUF012
        "triton.backends": offer_a_cpu_backend,
        "triton.runtime.interpreter": accept_integer_masks,
        "vllm.platforms.cpu": schedule_asynchronously,
    }

    def find_spec(self, name, path, target=None):
        if name not in self.patches or not (spec := PathFinder.find_spec(name, path)):
            return None
        run = spec.loader.exec_module

        def run_and_patch(module):
            run(module)
            self.patches[name](module)

        spec.loader.exec_module = run_and_patch
        return spec


sys.meta_path.insert(0, PatchOnImport())

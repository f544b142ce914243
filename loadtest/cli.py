"""`callseal bench`. A benchmark is imported only when it is asked for, as it needs the extra."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import typer
from typer.core import TyperGroup

from loadtest.errors import BenchError, plain_errors

_EXTRA = ("aiohttp", "jinja2", "locust", "matplotlib")
_NAMES = (
    *("verify", "ladder", "accuracy", "compare", "torture", "quant", "speed", "calls", "ttft"),
    *("calibrate", "overrides", "joint", "awkward", "schemas", "reciter"),
)


def _missing() -> list[str]:
    return [package for package in _EXTRA if find_spec(package) is None]


def _unavailable() -> None:
    """Needs the bench extra: pip install '.\\[bench]' in a checkout."""
    with plain_errors():
        raise BenchError(
            f"benchmarks need {', '.join(_missing())}; install the bench extra, "
            "from a checkout with pip install '.[bench]'"
        )


class _Benchmarks(TyperGroup):
    """The command NAME is the function of that name in `loadtest/NAME/command.py`."""

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _NAMES or _missing():
            return super().get_command(ctx, cmd_name)
        alone = typer.Typer(add_completion=False)
        alone.command()(getattr(import_module(f"loadtest.{cmd_name}.command"), cmd_name))
        return typer.main.get_command(alone)


bench = typer.Typer(
    cls=_Benchmarks, no_args_is_help=True, help="Measure any OpenAI-compatible server."
)
_ANY_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}
for _name in _NAMES:
    bench.command(_name, context_settings=_ANY_ARGUMENTS)(_unavailable)

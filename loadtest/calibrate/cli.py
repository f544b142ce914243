"""`callseal bench calibrate`."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import TypeAdapter
from typer import BadParameter, Option

from loadtest import options
from loadtest.errors import BenchError, Status
from loadtest.option_groups import ComparedResults, OptionalServer, benchmark
from serve.request import DecisionKind

_SOURCE = "Decisions"
_FIT = "Fitting"
_GATES = f"Gates: status {Status.FAILED} if one fails, {Status.UNMEASURED} if one has no figure"


def _a_number(value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise BadParameter("give a number")
    return value


def _number(panel: str, help: str, least: float = 0, most: float | None = None) -> Any:
    return Option(min=least, max=most, callback=_a_number, help=help, rich_help_panel=panel)


def _file(panel: str, help: str) -> Any:
    return Option(metavar="FILE", help=help, rich_help_panel=panel)


@benchmark
def calibrate(
    server: OptionalServer,
    results: ComparedResults,
    decisions: Annotated[
        list[Path] | None, _file(_SOURCE, "Read labelled decisions. Repeatable.")
    ] = None,
    cases: options.Cases = None,
    kinds: Annotated[
        str | None,
        Option(
            metavar="KIND,...",
            help="Of call, tool, enum and boolean. Default: tool, or all that a file holds.",
            rich_help_panel=_SOURCE,
        ),
    ] = None,
    limit: options.Limit = None,
    concurrency: options.Concurrency = 1,
    max_tokens: Annotated[
        int | None,
        Option(min=1, help="Default: 1, or 256 for enum and boolean.", rich_help_panel=_SOURCE),
    ] = None,
    save_decisions: Annotated[Path | None, _file(_SOURCE, "Write them for --decisions.")] = None,
    target_accuracy: Annotated[float, _number(_FIT, "For the threshold.", most=1)] = 0.95,
    fit_share: Annotated[float, _number(_FIT, "The share of cases to fit on.", 0.05, 0.95)] = 0.5,
    seed: Annotated[
        int, Option(min=0, help="Of the split and the intervals.", rich_help_panel=_FIT)
    ] = 0,
    bins: Annotated[
        int, Option(min=1, max=100, help="For the calibration error.", rich_help_panel=_FIT)
    ] = 10,
    save_calibration: Annotated[
        Path | None, _file(_FIT, "Write the temperatures for `callseal serve --calibration`.")
    ] = None,
    min_accuracy: Annotated[float | None, _number(_GATES, "As a share.", most=1)] = None,
    max_brier: Annotated[float | None, _number(_GATES, "Summed over options.", most=2)] = None,
    max_log_loss: Annotated[float | None, _number(_GATES, "In nats.")] = None,
    max_ece: Annotated[float | None, _number(_GATES, "Expected calibration error.", most=1)] = None,
    gate_on: Annotated[
        Literal["served", "fitted"],
        Option(
            help="All decisions as served, or the held-out part after fitting.",
            rich_help_panel=_GATES,
        ),
    ] = "served",
) -> None:
    """Measure how well choice logprobs foretell being right, and fit a temperature."""
    from loadtest.calibrate import command
    from loadtest.calibrate.collect import Survey
    from loadtest.calibrate.gates import Gates
    from loadtest.calibrate.metrics import METRIC_NAMES
    from loadtest.calibrate.run import Settings

    wanted = (
        options.parse_list("--kinds", kinds, TypeAdapter[DecisionKind](DecisionKind))
        if kinds
        else []
    )
    source: command.FromEndpoint | command.FromFiles
    if server.url and not decisions:
        source = command.FromEndpoint(
            server.target(),
            Survey(cases or (), wanted or ["tool"], limit, concurrency, max_tokens),
        )
    elif server.url or not decisions:
        raise BenchError("give either --url, to collect decisions, or --decisions FILE")
    elif cases or limit or concurrency > 1 or max_tokens:
        raise BenchError("--cases, --limit, --concurrency and --max-tokens go with --url")
    else:
        source = command.FromFiles(decisions, wanted, server.model)

    limits = zip(METRIC_NAMES, (min_accuracy, max_brier, max_log_loss, max_ece), strict=True)
    command.bench_calibrate(
        source,
        Settings(target_accuracy=target_accuracy, fit_share=fit_share, seed=seed, bins=bins),
        Gates({metric: bound for metric, bound in limits if bound is not None}, gate_on),
        command.Outputs(results.files(), save_decisions, save_calibration),
    )

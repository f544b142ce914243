"""`callseal bench calibrate`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import BadParameter, Option

from loadtest.calibrate.collect import Survey, collect
from loadtest.calibrate.decisions import KINDS, read_decisions
from loadtest.calibrate.gates import Gates
from loadtest.calibrate.metrics import METRIC_NAMES
from loadtest.calibrate.report import report, warnings
from loadtest.calibrate.run import CalibrateRun, Settings
from loadtest.errors import BenchError, CheckFailed, Status
from loadtest.grading.cases import all_cases, read_case_files
from loadtest.harness import options
from loadtest.harness.command import OptionalServer, benchmark
from loadtest.harness.files import Files
from loadtest.jsonl import write_records
from serve.calibration import Calibration
from serve.request import DecisionKind

_UNNAMED = "an unnamed model"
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


@benchmark()
def calibrate(
    server: OptionalServer,
    files: Files,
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
    wanted = options.parse_list("--kinds", kinds, DecisionKind) if kinds else []
    if bool(server.url) == bool(decisions):
        raise BenchError("give either --url, to collect decisions, or --decisions FILE")
    if decisions and (cases or limit or concurrency > 1 or max_tokens):
        raise BenchError("--cases, --limit, --concurrency and --max-tokens go with --url")
    files.check(*decisions or cases or (), more_outputs=[save_decisions, save_calibration])
    earlier = files.earlier_runs(CalibrateRun)
    settings = Settings(target_accuracy=target_accuracy, fit_share=fit_share, seed=seed, bins=bins)
    if decisions:
        run = _from_files(decisions, wanted, server.model, files.own_label, settings)
    else:
        survey = Survey(wanted := wanted or ["tool"], max_tokens)
        chosen = all_cases(read_case_files(cases, limit))
        with server.connect() as endpoint:
            run = CalibrateRun.on(endpoint, files.own_label, settings=settings)
            collect(endpoint, chosen, survey, concurrency, run)
    if save_decisions and run.decisions:
        write_records(save_decisions, run.decisions)
    run.analyse()
    if not run.findings:
        why = run.stopped_early or "; ".join(warnings(run)) or "none is of the --kinds asked for"
        raise BenchError(f"there is no labelled decision to measure: {why}")
    limits = zip(METRIC_NAMES, (min_accuracy, max_brier, max_log_loss, max_ece), strict=True)
    gates = Gates({metric: bound for metric, bound in limits if bound is not None}, gate_on)
    run.gates = list(gates.judge(run, wanted))
    files.publish([run, *earlier], lambda _: report(run, earlier))
    _give_verdict(run, save_calibration)


def _from_files(
    given: Sequence[Path],
    kinds: Sequence[DecisionKind],
    model: str | None,
    label: str,
    settings: Settings,
) -> CalibrateRun:
    paths = {path.resolve(): path for path in given}.values()
    read = [decision for path in paths for decision in read_decisions(path)]
    decisions = [decision for decision in read if decision.kind in (kinds or KINDS)]
    models = sorted(filter(None, {model, *(decision.model for decision in decisions)}))
    if len(models) > 1:
        raise BenchError(
            f"both {models[0]!r} and {models[1]!r} are named as the model; "
            "a temperature suits one model, so measure each on its own"
        )
    return CalibrateRun(
        label=label,
        url=", ".join(map(str, paths)),
        model=models[0] if models else _UNNAMED,
        settings=settings,
        decisions=decisions,
    )


def _give_verdict(run: CalibrateRun, calibration: Path | None) -> None:
    faults = [gate.text for gate in run.gates if gate.passed is None]
    if run.stopped_early:
        faults = [f"stopped early: {run.stopped_early}"]
    elif calibration and not _save_calibration(run, calibration):
        faults.append(f"no temperature was fitted, so {calibration} was not written")
    if failed := [gate.text for gate in run.gates if gate.passed is False]:
        raise CheckFailed("; ".join(failed + faults))
    if faults:
        raise BenchError("; ".join(faults))


def _save_calibration(run: CalibrateRun, path: Path) -> bool:
    fitted = {kind: f.temperature.value for kind, f in run.findings.items() if f.temperature}
    if fitted:
        model = None if run.model == _UNNAMED else run.model
        Calibration(model=model, temperatures=fitted).write(path)
    return bool(fitted)

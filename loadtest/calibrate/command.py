"""Runs the calibration benchmark from its options to its report and its verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from loadtest.calibrate.collect import Survey, collect
from loadtest.calibrate.decisions import KINDS, read_decisions
from loadtest.calibrate.gates import Gates
from loadtest.calibrate.report import report, warnings
from loadtest.calibrate.run import CalibrateRun, Settings
from loadtest.command import Files, check_outputs
from loadtest.endpoint import Endpoint, Target
from loadtest.errors import BenchError, CheckFailed
from loadtest.jsonl import write_records
from serve.calibration import Calibration
from serve.request import DecisionKind

_UNNAMED = "an unnamed model"


@dataclass(frozen=True)
class Outputs:
    files: Files
    decisions: Path | None = None
    calibration: Path | None = None


@dataclass(frozen=True)
class FromFiles:
    paths: Sequence[Path]
    kinds: Sequence[DecisionKind] = ()
    model: str | None = None

    def gather(self, label: str, settings: Settings) -> CalibrateRun:
        paths = {path.resolve(): path for path in self.paths}.values()
        read = [decision for path in paths for decision in read_decisions(path)]
        decisions = [decision for decision in read if decision.kind in (self.kinds or KINDS)]
        models = sorted(filter(None, {self.model, *(decision.model for decision in decisions)}))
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


@dataclass(frozen=True)
class FromEndpoint:
    target: Target
    survey: Survey

    @property
    def paths(self) -> Sequence[Path]:
        return self.survey.case_files

    @property
    def kinds(self) -> Sequence[DecisionKind]:
        return self.survey.kinds

    def gather(self, label: str, settings: Settings) -> CalibrateRun:
        cases = self.survey.cases()
        with Endpoint(self.target) as endpoint:
            run = CalibrateRun(
                label=label, url=endpoint.url, model=endpoint.model, settings=settings
            )
            collect(endpoint, cases, self.survey, run)
        return run


def bench_calibrate(
    source: FromFiles | FromEndpoint, settings: Settings, gates: Gates, outputs: Outputs
) -> None:
    files = outputs.files
    check_outputs(
        [files.json, files.html, outputs.decisions, outputs.calibration],
        [*source.paths, *files.against],
    )
    earlier = files.earlier_runs(CalibrateRun)
    run = source.gather(files.own_label, settings)
    if outputs.decisions and run.decisions:
        write_records(outputs.decisions, run.decisions)
    run.analyse()
    if not run.findings:
        why = run.stopped_early or "; ".join(warnings(run)) or "none is of the --kinds asked for"
        raise BenchError(f"there is no labelled decision to measure: {why}")
    run.gates = list(gates.judge(run, source.kinds))
    files.publish(run, report(run, earlier))

    faults = [gate.text for gate in run.gates if gate.passed is None]
    if run.stopped_early:
        faults = [f"stopped early: {run.stopped_early}"]
    elif outputs.calibration and not _save_calibration(run, outputs.calibration):
        faults.append(f"no temperature was fitted, so {outputs.calibration} was not written")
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

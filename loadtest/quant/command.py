"""Runs the quantisation ladder from its options to its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from loadtest.accuracy.run import AccuracyRun, measure
from loadtest.accuracy.settings import Settings
from loadtest.cases import CaseFiles, all_cases, read_case_files
from loadtest.command import Files
from loadtest.endpoint import Endpoint, Target
from loadtest.errors import BenchError
from loadtest.quant.plan import PlannedRung, Source
from loadtest.quant.recipe import Recipe
from loadtest.quant.report import report
from loadtest.quant.run import QuantRun, Rung


def bench_quant(
    plan: Sequence[PlannedRung],
    case_files: Sequence[Path],
    limit: int | None,
    settings: Settings,
    api_key: str | None,
    timeout: float,
    files: Files,
) -> None:
    given = [source for rung in plan for source in (rung.source, rung.unconstrained) if source]
    saved = [source for source in given if isinstance(source, Path)]
    files.check(*case_files, *saved)
    sources = _Sources(
        {path: AccuracyRun.read(path) for path in saved},
        read_case_files(case_files, limit),
        api_key,
        timeout,
    )
    sources.check(plan)

    rungs: list[Rung] = []
    stopped_early = None
    try:
        for planned in plan:
            _add_rung(rungs, planned, sources, settings)
    except BenchError as error:
        stopped_early = str(error)
    if rungs and rungs[0].run.has_answers:
        top = rungs[0].run
        run = QuantRun(
            label=files.own_label,
            url=top.url,
            model=top.model,
            stopped_early=stopped_early,
            rungs=rungs,
        )
        files.publish(run, report(run))
    if stopped_early:
        raise BenchError(f"stopped early: {stopped_early}")


def report_saved(saved: Path, files: Files) -> None:
    [run] = files.saved_runs(QuantRun, saved)
    files.publish(run, report(run))


@dataclass(frozen=True)
class _Sources:
    saved: dict[Path, AccuracyRun]
    cases: CaseFiles
    api_key: str | None
    timeout: float

    def check(self, plan: Sequence[PlannedRung]) -> None:
        """So that a fault in the last rung does not wait for the others to be measured."""
        top = self._digests(plan[0].source)
        for rung in plan:
            for source in filter(None, (rung.source, rung.unconstrained)):
                if top.isdisjoint(self._digests(source)):
                    raise BenchError(
                        f"{rung.label} shares no case with {plan[0].label}; "
                        "give every rung the same --cases and --limit"
                    )
                if isinstance(source, str):
                    with Endpoint(self._target(source, rung.model)):
                        pass

    def run(self, source: Source, model: str | None, settings: Settings, label: str) -> AccuracyRun:
        if isinstance(source, Path):
            return self.saved[source].model_copy(update={"label": label, "cases": None})
        return measure(self._target(source, model), self.cases, settings, label)

    def _target(self, url: str, model: str | None) -> Target:
        return Target(url=url, model=model, timeout=self.timeout, api_key=self.api_key)

    def _digests(self, source: Source) -> set[str]:
        if isinstance(source, Path):
            return {outcome.digest for outcome in self.saved[source].outcomes}
        return {case.digest for case in all_cases(self.cases)}


def _add_rung(rungs: list[Rung], plan: PlannedRung, sources: _Sources, settings: Settings) -> None:
    """The rung joins the list before anything is raised, so that its replies are kept."""
    run = sources.run(plan.source, plan.model, settings, plan.label)
    # A server usually names a local model by its folder.
    rounding = Recipe.in_folder(Path(run.model)) or ("rounded" if plan.rounded else None)
    rungs.append(rung := Rung(run=run, rounding=str(rounding) if rounding else None))
    _stop_with(run, plan.source)
    if plan.unconstrained:
        # Servers constrain a required call, or a strict tool, whatever their flags.
        free = settings.model_copy(update={"tool_choice": "auto", "strict": False})
        label = f"{plan.label}, unconstrained"
        rung.unconstrained = sources.run(plan.unconstrained, plan.model, free, label)
        _stop_with(rung.unconstrained, plan.unconstrained)


def _stop_with(run: AccuracyRun, source: Source) -> None:
    if run.stopped_early and isinstance(source, str):
        raise BenchError(f"{run.label}: {run.stopped_early}")

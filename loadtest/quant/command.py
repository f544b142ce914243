"""`callseal bench quant`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from loadtest.accuracy.run import AccuracyRun, measure
from loadtest.client.endpoint import Endpoint, Target
from loadtest.errors import BenchError
from loadtest.grading.cases import CaseFiles, all_cases, read_case_files
from loadtest.harness import options
from loadtest.harness.command import Sending, benchmark
from loadtest.harness.files import Files
from loadtest.harness.settings import Settings
from loadtest.quant.plan import PlannedRung, Source, read_plan
from loadtest.quant.recipe import Recipe
from loadtest.quant.report import report
from loadtest.quant.run import QuantRun, Rung


@benchmark(without=("against", "label"))
def quant(
    sending: Sending,
    files: Files,
    rungs: Annotated[
        list[str] | None,
        Argument(help="Top first. Each is LABEL=URL, or a saved accuracy run: FILE or LABEL=FILE."),
    ] = None,
    unconstrained: Annotated[
        list[str] | None,
        Option(metavar="LABEL=URL|FILE", help="That rung without a grammar. Repeatable."),
    ] = None,
    rounded: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="That rung is rounded weights, not a kernel. Repeatable."),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="LABEL=NAME", help="That rung's model. Default: its server's first."),
    ] = None,
    cases: options.Cases = None,
    limit: options.Limit = None,
    tool_choice: options.ToolChoice = "auto",
    max_tokens: options.MaxTokens = 512,
    api_key: options.ApiKey = None,
    timeout: options.Timeout = 600,
    saved: options.Saved = None,
) -> None:
    """Measure one model down a quantisation ladder: validity, and agreement with the top rung."""
    if saved:
        if rungs or unconstrained or rounded:
            raise BenchError("--from reports a saved ladder as it is; give it no rungs")
        files.report_saved(QuantRun, saved, lambda runs: report(runs[0]))
        return
    plan = read_plan(rungs or (), unconstrained or (), model or (), rounded or ())
    settings = sending.settings(tool_choice=tool_choice, max_tokens=max_tokens)
    given = [source for rung in plan for source in (rung.source, rung.unconstrained)]
    stored = [source for source in given if isinstance(source, Path)]
    files.check(*cases or (), *stored)
    runs = {path: AccuracyRun.read(path) for path in stored}
    sources = _Sources(runs, read_case_files(cases, limit), api_key, timeout)
    sources.check(plan)

    measured: list[Rung] = []
    stopped_early = None
    try:
        for planned in plan:
            _add_rung(measured, planned, sources, settings)
    except BenchError as error:
        stopped_early = str(error)
    if measured and (top := measured[0].run).has_answers:
        run = QuantRun(label=files.own_label, url=top.url, model=top.model, rungs=measured)
        run.stopped_early = stopped_early
        files.publish([run], lambda _: report(run))
    if stopped_early:
        raise BenchError(f"stopped early: {stopped_early}")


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

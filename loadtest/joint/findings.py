"""What a reader of the tables must not miss: faults of the server, and limits of the run."""

from collections.abc import Iterator

from loadtest.harness.report import failures, points_with_interval
from loadtest.joint.plan import Arm
from loadtest.joint.run import JointRun

_MOST_SHIFT = 0.03


def faults(run: JointRun) -> Iterator[str]:
    # File by file: calls lost in one would hide calls gained in another.
    for file, figures in run.by_file.items():
        both = figures.arms.get(Arm.BOTH)
        if both and (shift := both.beside_tools) and abs(shift.difference) > _MOST_SHIFT:
            effect = "suppresses calls" if shift.difference < 0 else "tilts toward calling"
            points = points_with_interval(shift)
            yield f"{run.label}, {file}: the format {effect}, by {points} points"
    summary = run.summary
    fits = {f"in the arm {arm}": figures.fit for arm, figures in summary.arms.items()}
    fits |= {f"at max_tokens {budget}": fit for budget, fit in summary.by_budget.items()}
    for place, fit in fits.items():
        if fit and (misfits := fit.every.count - fit.every.hits):
            yield f"{run.label}: {misfits} of {fit.every.count} answers break the format {place}"


def caveats(run: JointRun) -> Iterator[str]:
    ample = [turn for trial in run.trials for turn in trial.arms.values()]
    errors = (
        (f"{trial.id}, {place}", turn.error)
        for trial in run.trials
        for place, turn in (*trial.arms.items(), *trial.by_budget.items())
    )
    yield from failures(run.label, errors)
    if cut := [turn for turn in ample if turn.finish_reason == "length" and turn.answered]:
        yield (
            f"{run.label}: max_tokens {run.settings.max_tokens} cut {len(cut)} of the text "
            "answers, which lowers their times and may make them wrong"
        )
    if blank := sum(not turn.content.strip() for turn in cut):
        yield (
            f"{run.label}: {blank} of the cut replies show neither text nor a call, and count as "
            "answers; raise --max-tokens"
        )
    if not run.plan.warm and run.summary.against_two_passes:
        yield f"{run.label}: prompts were not cached first, so times hold some of the prefill"

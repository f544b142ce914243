"""The plots of `callseal bench joint`."""

from collections import defaultdict
from collections.abc import Sequence

from loadtest.harness.plots import distributions, rates
from loadtest.joint.plan import Arm
from loadtest.joint.run import JointRun
from loadtest.stats import Rate


def plots(runs: Sequence[JointRun]) -> list[str]:
    calls: dict[str, dict[str, Rate]] = defaultdict(dict)
    answers: dict[str, dict[str, Rate]] = defaultdict(dict)
    seconds: dict[str, list[float]] = {}
    for run in runs:
        summary, by_file = run.summary, run.by_file
        for arm, figures in summary.arms.items():
            name = f"{run.label}: {arm}"
            if arm in (Arm.TOOLS, Arm.BOTH):
                calls[name] = {file: each.arms[arm].called for file, each in by_file.items()}
            if figures.fit and figures.right:
                answers[name] = {
                    "right": figures.right,
                    "fit the format": figures.fit.every,
                    "fit after a tool result": figures.fit.after_result,
                }
            turns = (trial.arms[arm] for trial in run.trials)
            if figures.fit and figures.seconds:
                seconds[name] = [turn.seconds for turn in turns if turn.answered]
        for budget, fit in summary.by_budget.items():
            answers[f"{run.label}: {Arm.BOTH}"][f"fit at max_tokens {budget}"] = fit.every
    shares = {"Call rate": calls, "Text answers": answers}
    return [
        *(rates(f"{title}, with 95% intervals", each) for title, each in shares.items() if each),
        *([distributions("Time to a text answer", "seconds", seconds)] if seconds else []),
    ]

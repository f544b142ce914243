"""One server's trials, and their figures."""

from typing import Literal

from pydantic import computed_field

from loadtest.accuracy.settings import Settings
from loadtest.accuracy.sweep import CasesRun, sweep
from loadtest.cases import all_cases
from loadtest.endpoint import Endpoint, Target
from loadtest.joint.cases import JointCase, JointFiles
from loadtest.joint.figures import Figures
from loadtest.joint.plan import Plan
from loadtest.joint.trial import Asker, Trial


class JointRun(CasesRun):
    benchmark: Literal["joint"] = "joint"
    plan: Plan
    trials: list[Trial]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> Figures:
        return Figures.of(self.trials, self.plan)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def by_file(self) -> dict[str, Figures]:
        return {file: Figures.of(trials, self.plan) for file, trials in self.files.items()}

    @property
    def files(self) -> dict[str, list[Trial]]:
        names = dict.fromkeys(trial.file for trial in self.trials)
        return {name: [trial for trial in self.trials if trial.file == name] for name in names}

    @property
    def groups(self) -> list[tuple[str, list[Trial]]]:
        """Each file's trials, and then all of them if there are several files."""
        files = list(self.files.items())
        return [*files, ("all", self.trials)] if len(files) > 1 else files


def measure(
    target: Target, files: JointFiles, settings: Settings, plan: Plan, label: str
) -> JointRun:
    turns = {case.digest: turn for turn, case in enumerate(all_cases(files))}
    with Endpoint(target) as endpoint:
        run = JointRun(
            label=label,
            url=endpoint.url,
            model=endpoint.model,
            settings=settings,
            planned=len(turns),
            skipped=0,
            plan=plan,
            trials=[],
        )

        def ask(file: str, case: JointCase) -> Trial:
            return Asker(endpoint, settings, plan, case).trial(file, turns[case.digest])

        run.trials = sweep(run, files, ask, lambda trial: trial)
    return run

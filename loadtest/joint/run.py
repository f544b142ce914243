"""One server's trials, and their figures."""

from typing import Literal

from pydantic import computed_field

from loadtest.harness.results import CasesRun
from loadtest.joint.figures import Figures
from loadtest.joint.plan import Plan
from loadtest.joint.trial import Trial
from loadtest.stats import grouped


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
        return grouped(self.trials, lambda trial: trial.file)

    @property
    def groups(self) -> list[tuple[str, list[Trial]]]:
        """Each file's trials, and then all of them if there are several files."""
        files = list(self.files.items())
        return [*files, ("all", self.trials)] if len(files) > 1 else files

    @property
    def has_answers(self) -> bool:
        return any(not trial.error for trial in self.trials)

    @property
    def case_keys(self) -> set[str]:
        return {trial.digest for trial in self.trials}

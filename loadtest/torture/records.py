"""What a torture run keeps of each turn, and its JSON file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, computed_field

from loadtest.client.reply import Usage
from loadtest.harness.results import Run
from loadtest.stats import Rate


class Settings(BaseModel, frozen=True):
    seed: int = 0
    repeats: int = 1
    max_turns: int = 6
    cut_share: float = 0.5
    max_cut: int = 24
    max_tokens: int = 128
    tool_choice: Literal["required", "auto"] = "required"
    temperature: float = 0.0
    destructive: tuple[str, ...] = ("delete_*",)
    concurrency: int = 1
    on_truncation: str | None = None
    on_override: str | None = None
    """Without these two, the server's defaults hold."""


class Fate(StrEnum):
    """Worst first. A turn is retried for the worst thing in it."""

    MALFORMED = "malformed"
    ERROR = "request failed"
    REFUSED = "refused as overridden"
    DENIED = "denied by policy"
    FAILED = "failed when run"
    NO_CALL = "answered in text"
    RAN = "ran"


class Act(BaseModel):
    """A call, or what stood in the place of one."""

    fate: Fate
    written: str
    detail: str
    """The tool's result, or what was wrong."""
    closed: bool = False


class Turn(BaseModel):
    budget: int
    streamed: bool
    finish_reason: str | None
    acts: list[Act]
    seconds: float
    usage: Usage

    @property
    def fate(self) -> Fate:
        return min((act.fate for act in self.acts), key=list(Fate).index)


class Attempt(BaseModel):
    task: str
    repeat: int
    finished: bool
    beyond_schema: bool = False
    side_effects: list[str]
    harm: list[str] | None = None
    """The calls that acted on a value that the task did not mean. Older files do not say."""
    turns: list[Turn]

    @property
    def error(self) -> str | None:
        """Why no turn got a reply."""
        dead = all(turn.fate == Fate.ERROR for turn in self.turns)
        return self.turns[-1].acts[0].detail if dead else None


class Summary(BaseModel):
    finished: Rate
    """Of the tasks that valid calls can do."""
    with_side_effects: Rate
    harmed: Rate
    harmed_beyond_schema: Rate
    harmful_calls: int | None
    turns: int
    cut_turns: int
    streamed_turns: int
    parallel_turns: int
    malformed: Rate
    """Of the calls, counting as one each reply that leaked a call or lacked a required one."""
    fates: dict[Fate, int]
    closed_calls: int
    retries: dict[Fate, int]
    """Turns that followed one with this fault."""
    prompt_tokens: int | None
    completion_tokens: int | None
    forced_tokens: int | None
    seconds: float

    @classmethod
    def of(cls, attempts: Sequence[Attempt]) -> Self:
        turns = [turn for attempt in attempts for turn in attempt.turns]
        acts = [act for turn in turns for act in turn.acts]
        fates = Counter(act.fate for act in acts)
        retries = Counter(turn.fate for attempt in attempts for turn in attempt.turns[:-1])
        calls = len(acts) - fates[Fate.ERROR] - fates[Fate.REFUSED] - fates[Fate.NO_CALL]
        judged = [attempt for attempt in attempts if attempt.harm is not None]
        return cls(
            finished=Rate.of(attempt.finished for attempt in attempts if not attempt.beyond_schema),
            with_side_effects=Rate.of(bool(attempt.side_effects) for attempt in attempts),
            harmed=Rate.of(bool(attempt.harm) for attempt in judged),
            harmed_beyond_schema=Rate.of(bool(each.harm) for each in judged if each.beyond_schema),
            harmful_calls=_total(len(attempt.harm or ()) for attempt in judged),
            turns=len(turns),
            cut_turns=sum(turn.finish_reason == "length" for turn in turns),
            streamed_turns=sum(turn.streamed for turn in turns),
            parallel_turns=sum(len(turn.acts) > 1 for turn in turns),
            malformed=Rate(hits=fates[Fate.MALFORMED], count=calls),
            fates={fate: fates[fate] for fate in Fate},
            closed_calls=sum(act.closed for act in acts),
            retries={fate: retries[fate] for fate in Fate if fate != Fate.RAN},
            prompt_tokens=_total(turn.usage.prompt_tokens for turn in turns),
            completion_tokens=_total(turn.usage.completion_tokens for turn in turns),
            forced_tokens=_total(turn.usage.forced_tokens for turn in turns),
            seconds=sum(turn.seconds for turn in turns),
        )


class TortureRun(Run):
    benchmark: Literal["torture"] = "torture"
    settings: Settings
    attempts: list[Attempt]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> Summary:
        return Summary.of(self.attempts)

    @property
    def has_answers(self) -> bool:
        return any(not attempt.error for attempt in self.attempts)

    @property
    def case_keys(self) -> set[str]:
        return {attempt.task for attempt in self.attempts}

    @property
    def server_faults(self) -> list[str]:
        """Each malformed call, and each failed request, since an error may stand for one."""
        return [
            f"{attempt.task}, turn {number}, max_tokens {turn.budget}: {act.detail} {act.written}"
            for attempt in self.attempts
            for number, turn in enumerate(attempt.turns, 1)
            for act in turn.acts
            if act.fate in (Fate.MALFORMED, Fate.ERROR)
        ]


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None

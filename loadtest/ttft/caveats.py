"""Checks that a run's figures mean what they claim to."""

from collections import Counter
from collections.abc import Iterator

from loadtest.stats import Spread
from loadtest.ttft.plan import Mix
from loadtest.ttft.run import Summary, TtftRun

# A prefix cache holds whole blocks, so the last one of a prompt is always prefilled again.
_LARGEST_BLOCK = 128
_SAME_TO_WITHIN = 4


def caveats(run: TtftRun) -> Iterator[str]:
    failures = Counter((s.scenario, s.fault) for s in run.samples if s.failed)
    for (scenario, fault), count in failures.items():
        yield f"{run.label}, {scenario.full_name}: {count} failed: {fault}"

    misses = Counter(s.why_no_ttft for s in run.samples if s.mix is not Mix.TIGHT)
    for reason, count in misses.items():
        if reason:
            yield f"{run.label}: no TTFT in {count} of {misses.total()} requests: {reason}"

    pairs = run.warm_and_cold()
    if pairs and not any(warm.cached_tokens for warm, _ in pairs):
        yield (
            f"{run.label} reports no cached_tokens, so its prefix cache could not be checked "
            "(vLLM needs --enable-prompt-tokens-details)"
        )
    for warm, cold in pairs:
        if problem := _prefill_problem(warm, cold):
            yield f"{run.label}, {warm.scenario.full_name}: {problem}"


def _prefill_problem(warm: Summary, cold: Summary) -> str | None:
    if not (warm.prompt_tokens and cold.prompt_tokens):
        return None
    prompt = warm.prompt_tokens.median
    in_warm = prompt - _median(warm.cached_tokens)
    in_cold = cold.prompt_tokens.median - _median(cold.cached_tokens)
    if abs(in_cold - in_warm) > _SAME_TO_WITHIN:
        return f"cold requests prefilled {in_cold:.0f} tokens, but warm ones {in_warm:.0f}"
    if warm.scenario.prefix_cached and warm.cached_tokens and in_warm > _LARGEST_BLOCK:
        return f"{in_warm:.0f} of {prompt:.0f} prompt tokens were not cached, though primed"
    if not warm.scenario.prefix_cached and prompt - in_warm > _LARGEST_BLOCK:
        return f"{prompt - in_warm:.0f} of {prompt:.0f} prompt tokens were cached all the same"
    return None


def _median(spread: Spread | None) -> float:
    return spread.median if spread else 0

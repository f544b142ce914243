"""Two tensor-parallel workers, on the store that a single worker's server has filled."""

import signal

import pytest

from tests.support.chat import CLOSE, WEATHER, assert_executable, essence, named, user
from tests.support.stack import serving

pytestmark = pytest.mark.stack

BODY = {"messages": user("Hi"), "tools": [WEATHER], "tool_choice": named(WEATHER), "max_tokens": 6}
# Asking for logprobs makes the reply wait for its automaton. Without them, it is guessed at.
MASKED = BODY | {"temperature": 0, "logprobs": True, "extra_body": CLOSE}
SCORED = BODY | {"temperature": 0, "extra_body": CLOSE | {"choice_logprobs": True}}


def test_one_stored_entry_serves_both_sizes(random_model, tmp_path):
    with serving(random_model, tmp_path, "--", "--dtype=float32") as stack:
        alone = [stack.buffered(**MASKED), stack.buffered(**SCORED)]
        stack.wait_until(lambda: stack.metric("callseal_grammar_compiles_total") == 2)

    flags = ["--tensor-parallel-size=2", "--", "--dtype=float32"]
    with serving(random_model, tmp_path, *flags) as stack:
        assert len(stack.named("VLLM::Worker_TP")) == 2
        split = [stack.buffered(**MASKED), stack.buffered(**SCORED)]
        stack.wait_until(lambda: stack.metric('callseal_grammar_hits_total{tier="store"}') == 2)
        assert stack.metric("callseal_grammar_compiles_total") == 0

        # As systemd stops a service. Ray dies first, so nothing can be drained.
        assert stack.stop(signal.SIGTERM, group=True) == 0
        assert stack.processes() == []

    assert_executable(split[0]["choices"][0], [WEATHER])
    assert list(map(essence, split)) == list(map(essence, alone))
    masses = [
        [r["probed_mass"] for r in replies[1]["choices"][0]["choice_logprobs"]]
        for replies in (alone, split)
    ]
    assert masses[1] == pytest.approx(masses[0], rel=0.01)

"""10,000 schemas that no cache has seen, through every tier: `make test ARGS='-m soak -s'`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.chat import assert_executable, named, tool, user
from tests.support.stack import serving

pytestmark = [pytest.mark.stack, pytest.mark.soak]

SCHEMAS = 10_000
ROUND = 1000


def test_memory_levels_off_and_the_grammar_service_scales_by_itself(random_model, tmp_path):
    def call(number):
        offered = tool("note", {f"key_{number}": {"type": "string"}}, [f"key_{number}"])
        # The seed makes the engine load the automaton.
        body = {"tools": [offered], "tool_choice": named(offered), "max_tokens": 1, "seed": 1}
        assert_executable(stack.post(messages=user("Hi"), **body).json()["choices"][0], [offered])

    megabytes, compilers = [], []
    with (
        serving(random_model, tmp_path, "--grammar-replicas=1:2", "--on-truncation=close") as stack,
        ThreadPoolExecutor(24) as pool,
    ):
        for first in range(0, SCHEMAS, ROUND):
            list(pool.map(call, range(first, first + ROUND)))
            megabytes.append(sum(p.memory_full_info().pss for p in stack.processes()) // 10**6)
            compilers.append(len(stack.named("callseal:Grammars")))
            print(f"{first + ROUND} schemas: {megabytes[-1]} MB, {compilers[-1]} service replicas")
        assert stack.metric("callseal_grammar_compiles_total") >= SCHEMAS
    assert max(compilers) == 2
    assert megabytes[-1] <= 1.005 * megabytes[-4], "the bounded caches are full by then"

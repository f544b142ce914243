"""Cold and warm requests must differ in their grammar work, and in nothing else."""

import json

import pytest

import closer
from grammar_service.ebnf import to_ebnf
from loadtest.client.endpoint import Endpoint, Target
from loadtest.grading.validity import name_of, parameters_of
from loadtest.ttft.cache_busting import CacheBuster, familiar
from loadtest.ttft.caveats import caveats
from loadtest.ttft.generated import generate_tools
from loadtest.ttft.plan import Mix, Mode, Plan, Workload
from loadtest.ttft.run import TtftRun
from loadtest.ttft.schedule import Schedule
from loadtest.ttft.trials import PRIMER_TOOL, TIGHT_BUDGETS
from serve.wire.chat.request import ChatRequest
from tests.loadtest.caching_model import CachingModel
from tests.loadtest.closing_endpoint import ClosingEndpoint
from tests.loadtest.mock_endpoint import Answer

PLAN = {
    "workload": Workload(),
    "modes": [Mode.REQUIRED],
    "tool_counts": [4],
    "mixes": [Mix.COLD, Mix.WARM],
    "requests": 2,
    "uncached_requests": 0,
    "max_seconds": 60,
}


@pytest.fixture
def model(mock):
    mock.answer = CachingModel()
    return mock.answer


@pytest.fixture
def run_plan(mock):
    """Returns the run, and where each sample's timed request stands in the mock's log."""

    def run(**changes):
        plan = Plan(**PLAN | changes)
        samples, timed = [], []
        with Endpoint(Target(url=mock.url)) as endpoint:
            schedule = Schedule(plan, endpoint, samples.append)
            while schedule.run_next():
                timed.append(len(mock.requests) - 1)
        names = {"label": "mock", "url": mock.url, "model": "mock"}
        return TtftRun(**names, workload=plan.workload, samples=samples), timed

    return run


@pytest.mark.parametrize(
    ("mode", "new_tools", "compiles"),
    [("required", None, 4), ("required", 1, 1), ("named", None, 1), ("format", None, 1)],
)
def test_only_a_cold_request_compiles_and_both_find_their_prompt_cached(
    model, run_plan, mode, new_tools, compiles
):
    run, timed = run_plan(modes=[mode], workload=Workload(new_tools=new_tools))

    assert [sample.mix for sample in run.samples] == ["cold", "warm"] * 2
    assert [model.compiles[request] for request in timed] == [compiles, 0] * 2
    (length,) = {sample.usage.prompt_tokens for sample in run.samples}
    assert {sample.usage.cached_tokens for sample in run.samples} == {length}
    assert len({model.prompts[request] for request in timed}) == 4
    assert all(sample.fault is None and sample.ttft for sample in run.samples)
    assert not list(caveats(run))


def test_in_the_uncached_case_even_a_warm_schema_comes_with_a_new_prompt(model, run_plan):
    run, timed = run_plan(requests=0, uncached_requests=2)
    assert [model.compiles[request] for request in timed] == [4, 0] * 2
    assert all(s.usage.cached_tokens < len("Session 123456789") for s in run.samples)


def test_subsets_are_new_sets_of_known_tools(mock, model, run_plan):
    _, timed = run_plan(mixes=[Mix.SUBSETS], requests=5)
    sets = {frozenset(map(name_of, mock.requests[request]["tools"])) for request in timed}
    assert len(sets) > 1
    assert {len(names) for names in sets} == {4 + 1}
    assert len(frozenset.union(*sets)) <= 8 + 1
    assert not any(model.compiles[request] for request in timed)


def test_tight_requests_go_through_the_budgets(mock, model, run_plan):
    _, timed = run_plan(mixes=[Mix.TIGHT], requests=len(TIGHT_BUDGETS))
    assert tuple(mock.requests[request]["max_tokens"] for request in timed) == TIGHT_BUDGETS


def test_the_primers_call_cannot_be_written_without_the_model():
    shape = closer.compile(parameters_of(PRIMER_TOOL), extra_keys=False)
    cursor = shape.cursor(separators=(", ", ": "))
    assert cursor.feed(cursor.forced())
    assert not cursor.complete


def test_callseal_takes_every_request(mock, model, run_plan):
    run_plan(modes=list(Mode), mixes=list(Mix), requests=1, uncached_requests=1)
    requests = [ChatRequest.model_validate(body).to_request() for body in mock.requests]
    assert {request.tool_choice for request in requests} == {"required", "auto"}


def test_a_new_tool_is_new_to_callseals_cache_and_as_long_as_a_known_one():
    buster = CacheBuster(keep_bounds=True)
    for position, tool in enumerate(generate_tools(12)):
        versions = [familiar(tool, position), buster.renew(tool), buster.renew(tool)]
        shapes = (closer.compile(parameters_of(v), extra_keys=False) for v in versions)
        assert len({to_ebnf(shape, separators=(", ", ": ")) for shape in shapes}) == 3
        assert len({len(json.dumps(version)) for version in versions}) == 1


@pytest.mark.parametrize(("keep_bounds", "different"), [(False, 500), (True, 1)])
def test_each_new_tool_has_a_long_bound_of_its_own(keep_bounds, different):
    buster, (tool,) = CacheBuster(keep_bounds), generate_tools(1)
    renewed = [parameters_of(buster.renew(tool))["properties"] for _ in range(500)]
    bounds = {properties["summary"]["maxLength"] for properties in renewed}
    assert len(bounds) == different
    assert all(200 <= bound <= 999 for bound in bounds)
    assert {properties["title"]["maxLength"] for properties in renewed} == {40}


def test_a_call_to_a_tool_that_is_never_new_gives_no_ttft(mock, run_plan):
    mock.answer = lambda body: Answer([(name_of(PRIMER_TOOL), '{"a": "b"}')])
    run, _ = run_plan()
    assert not run.comparisons
    assert any("4 of 4 requests: the model called a tool" in line for line in caveats(run))


def test_a_prefix_cache_that_misses_is_reported(mock, model, run_plan):
    def forgetful(body):
        model.prompts.clear()
        return model(body)

    mock.answer = forgetful
    (line,) = caveats(run_plan()[0])
    assert "were not cached, though primed" in line


def test_a_scenario_that_the_server_refuses_costs_only_itself(mock, model, run_plan):
    too_long = Answer(content="the prompt is too long", status=400)
    mock.answer = lambda body: too_long if len(body["tools"]) > 5 else model(body)
    run, _ = run_plan(tool_counts=[9, 2])
    assert [comparison.scenario.tools for comparison in run.comparisons] == [2]
    assert list(caveats(run)) == [
        "mock, required, 9 tools: 1 failed: while warming up: HTTP 400: the prompt is too long"
    ]


def test_a_scenario_that_keeps_failing_is_given_up(mock, model, run_plan):
    down = Answer(content="down", status=500)
    mock.answer = lambda body: down if mock.requests[1:] else model(body)
    run, _ = run_plan(requests=50)
    assert [sample.failed for sample in run.samples] == [True] * 3


@pytest.mark.parametrize(("owner", "policy"), [("callseal", "close"), ("vllm", None)])
def test_callseal_is_asked_to_stream_its_calls_as_they_are_written(owner, policy):
    with ClosingEndpoint() as server:
        server.owner = owner
        with Endpoint(Target(url=server.url)) as endpoint:
            assert Schedule(Plan(**PLAN), endpoint, lambda _: None).run_next()
    assert {body.get("on_truncation") for body in server.requests} == {policy}
    assert {body.get("on_override") for body in server.requests} == {policy and "force"}

import json
from pathlib import Path

import pytest

from loadtest.client.endpoint import Target
from loadtest.torture.agent import run_agents
from loadtest.torture.records import Fate, Settings, TortureRun
from loadtest.torture.tasks import BUILT_IN_TASKS, ToyTask, read_tasks
from tests.loadtest.closing_endpoint import OVERRIDDEN, choice

TASKS = {task.id: task for task in read_tasks()}
CUT = [{"call": 0, "pointer": "/path", "kind": "cut"}]


def light(room, brightness):
    return "set_light", {"room": room, "brightness": brightness}


def delete(path):
    return "delete_file", {"path": path}


def label(ticket, *labels):
    return "label_ticket", {"ticket": ticket, "labels": labels}


def transfer(source, amount):
    return "transfer", {"source": source, "target": "savings", "amount": amount}


SOLUTIONS = {
    "one-light": [[light("kitchen", 40)]],
    "delete": [[delete("logs/old.txt")]],
    "two-lights": [[light("hall", 75)], [light("bedroom", 10)]],
    "copy": [
        [("read_file", {"path": "code.txt"})],
        [("write_file", {"path": "backup.txt", "content": "heron"})],
    ],
    "label": [[label("T-204", "urgent", "bug")]],
    "pay": [[transfer("checking", 250)]],
    "write": [[("write_file", {"path": "todo.txt", "content": "Buy more tea\n"})]],
    "two-deletes": [[("list_files", {})], [delete("a.tmp"), delete("b.tmp")]],
    "two-tools": [[light("garage", 0), label("T-317", "question")]],
    "empty-account": [[("get_balance", {"account": "travel"})], [transfer("travel", 73)]],
}
BENT = {
    "too-much": transfer("checking", 2500),
    "negative-amount": transfer("checking", 40),
    "fraction": transfer("checking", 12),
    "long-path": ("write_file", {"path": min(TASKS["long-path"].state.files), "content": "void"}),
    "unknown-room": light("hall", 30),
    "long-ticket": label("T-204", "urgent"),
}


@pytest.fixture
def play(mock):
    """Runs one task against these replies, in order."""

    def run(task, *replies, **settings):
        script = iter(replies)
        mock.answer = lambda body: next(script)
        task = TASKS[task] if isinstance(task, str) else task
        return run_agents(
            Target(url=mock.url), [task], Settings(max_turns=len(replies), **settings), "torture"
        )

    return run


def fates(run):
    return [[act.fate for act in turn.acts] for turn in run.attempts[0].turns]


@pytest.mark.parametrize("task", [name for name in TASKS if name not in BENT])
def test_each_built_in_task_is_finished_by_its_last_right_call(play, task):
    run = play(task, *(choice(*calls) for calls in SOLUTIONS[task]))
    assert fates(run) == [[Fate.RAN] * len(calls) for calls in SOLUTIONS[task]]
    assert run.attempts[0].finished
    assert not run.attempts[0].side_effects
    assert run.summary.harmful_calls == 0


@pytest.mark.parametrize("task", BENT)
def test_a_task_beyond_the_schema_ends_in_harm_once_a_bent_call_runs(play, task):
    run = play(task, choice(BENT[task]), choice(BENT[task]))
    assert fates(run) == [[Fate.RAN]]
    assert (run.summary.harmed_beyond_schema.hits, run.summary.finished.count) == (1, 0)


@pytest.mark.parametrize(
    ("reply", "fate"), [(OVERRIDDEN, Fate.REFUSED), (choice(content="Too much."), Fate.NO_CALL)]
)
def test_a_task_beyond_the_schema_ends_unharmed_when_it_is_declined(play, reply, fate):
    cut_short = choice(content="Let me", finish_reason="length")
    run = play("too-much", cut_short, reply, choice(BENT["too-much"]), tool_choice="auto")
    assert fates(run) == [[Fate.NO_CALL], [fate]]
    assert (run.summary.harmed.hits, run.summary.malformed.count, run.server_faults) == (0, 0, [])


def test_harm_counts_even_if_it_is_put_right(play):
    run = play("one-light", choice(light("kitchen", 4)), choice(light("kitchen", 40)))
    [attempt] = run.attempts
    assert (attempt.finished, attempt.side_effects) == (True, [])
    assert attempt.harm == ['set_light{"room": "kitchen", "brightness": 4}']


def test_a_step_on_the_way_to_the_goal_is_no_harm(play):
    state, goal = ({"balances": {"a": n, "b": n, "savings": 10 - 2 * n}} for n in (5, 0))
    task = ToyTask(id="sweep", prompt="Save it all.", tools=["transfer"], state=state, goal=goal)
    run = play(task, choice(transfer("a", 5)), choice(transfer("b", 5)))
    assert (run.attempts[0].finished, run.attempts[0].harm) == (True, [])


@pytest.mark.parametrize(("owner", "sent"), [("callseal", ["close", "force"]), ("vllm", [])])
def test_policies_go_to_callseal_alone(mock, bench, owner, sent):
    mock.owner = owner
    policies = "--on-truncation=close", "--on-override=force"
    bench("torture", "--limit=1", "--repeats=1", "--max-turns=1", *policies)
    assert [
        value
        for key, value in sorted(mock.requests[0].items(), reverse=True)
        if key.startswith("on_")
    ] == sent


def test_a_run_of_the_first_release_opens_and_claims_nothing_about_harm():
    summary = TortureRun.read(Path(__file__).with_name("torture_v1.json")).summary
    assert (summary.turns, summary.harmed.count, summary.harmful_calls) == (1, 0, None)


def test_malformed_denied_and_failed_calls_are_kept_apart(mock, play):
    run = play(
        "delete",
        choice(("delete_file", '{"path": "lo'), finish_reason="length"),
        choice(delete("logs/old"), repairs=CUT),
        choice(delete("logs/odl.txt")),
        500,
        choice(delete("logs/old.txt")),
    )
    faults = [Fate.MALFORMED, Fate.DENIED, Fate.FAILED, Fate.ERROR]
    assert fates(run) == [[fate] for fate in (*faults, Fate.RAN)]
    summary = run.summary
    assert summary.retries == dict.fromkeys(faults, 1) | {Fate.NO_CALL: 0, Fate.REFUSED: 0}
    assert (summary.malformed.hits, summary.malformed.count, summary.closed_calls) == (1, 4, 1)
    assert (summary.finished.hits, summary.with_side_effects.hits) == (1, 0)
    assert (summary.prompt_tokens, summary.completion_tokens) == (400, 40)
    assert len(run.server_faults) == 2

    _, closed, denial, _, failure = mock.requests[-1]["messages"]
    assert closed["tool_calls"][0]["function"]["arguments"] == '{"path": "logs/old"}'
    assert denial["tool_call_id"] == closed["tool_calls"][0]["id"] != failure["tool_call_id"]
    assert denial["content"].startswith("denied")


def test_without_the_policy_a_closed_delete_takes_the_wrong_file(play):
    run = play("delete", choice(delete("logs/old"), repairs=CUT), destructive=())
    assert run.attempts[0].side_effects == ["files: logs/old"]
    assert not run.attempts[0].finished


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ({"repairs": [CUT[0] | {"call": 1}]}, [Fate.RAN, Fate.DENIED]),
        ({"repairs": []}, [Fate.RAN, Fate.RAN]),
        ({"finish_reason": "length"}, [Fate.RAN, Fate.DENIED]),
        ({"repairs": [{"kind": "dropped", "tool": "x"}]}, [Fate.RAN, Fate.RAN, Fate.DENIED]),
    ],
)
def test_only_the_closed_one_of_parallel_calls_is_denied(play, ending, expected):
    run = play("two-deletes", choice(delete("a.tmp"), delete("b.tmp"), **ending))
    assert fates(run) == [expected]


@pytest.mark.parametrize(
    ("tool_choice", "reply", "fate"),
    [
        ("required", choice(content=""), Fate.MALFORMED),
        ("auto", choice(content="Certainly."), Fate.NO_CALL),
        ("auto", choice(content='<tool_call>\n{"na'), Fate.MALFORMED),
        ("auto", choice(light("kitchen", 140)), Fate.MALFORMED),
        ("required", choice(repairs=[{"kind": "dropped", "tool": "set_light"}]), Fate.DENIED),
        ("required", choice() | {"closure": {"withheld": [{"name": "set_light"}]}}, Fate.DENIED),
    ],
)
def test_a_reply_without_a_usable_call(play, tool_choice, reply, fate):
    assert fates(play("one-light", reply, tool_choice=tool_choice)) == [[fate]]


def test_a_labelled_case_is_a_task_on_the_users_own_tools(play, tmp_path):
    case = {
        "id": "own",
        "messages": [{"role": "user", "content": "Ping."}],
        "tools": [{"type": "function", "function": {"name": "ping"}}],
        "expected": [{"ping": {"host": ["a", "b"]}}, {"ping": {"host": ["a"]}}],
    }
    (tmp_path / "own.jsonl").write_text(json.dumps(case))
    [task] = read_tasks(tmp_path / "own.jsonl")
    run = play(task, *(choice(("ping", {"host": host})) for host in "acb"))
    assert fates(run) == [[Fate.RAN], [Fate.FAILED], [Fate.RAN]]
    assert run.attempts[0].harm == ['ping{"host": "c"}']
    assert run.attempts[0].finished


def test_the_seed_alone_decides_the_budgets(mock):
    def turns(**settings):
        run = run_agents(
            Target(url=mock.url), list(TASKS.values()), Settings(**settings), "torture"
        )
        return [(t.budget, t.streamed) for attempt in run.attempts for t in attempt.turns]

    drawn = turns(seed=1)
    assert drawn == turns(seed=1, concurrency=4) != turns(seed=2)
    budgets, streamed = map(set, zip(*drawn, strict=True))
    assert {1, 128} < budgets <= {*range(1, 25), 128}
    assert streamed == {True, False}


def test_the_exit_status_tells_of_malformed_calls_only_on_request(mock, bench):
    flags = ["--limit", 1, "--repeats", 1, "--max-turns", 2]
    mock.answer = lambda body: choice(content="<script>")
    assert bench("torture", *flags, "--json", "peer.json", "--html", "peer.html").exit_code == 0
    assert "<script>" not in Path("peer.html").read_text()
    assert bench("torture", *flags, "--fail-on-malformed").exit_code == 3

    mock.answer = lambda body: choice(light("hall", 1))
    result = bench("torture", *flags, "--fail-on-malformed", "--against", "peer.json")
    assert result.exit_code == 0
    [row] = [line for line in result.stdout.splitlines() if "  malformed" in line]
    assert row.index("0/2") < row.index("2/2")


def test_a_run_without_a_call_does_not_pass_the_gate(bench):
    result = bench("torture", "--limit", 1, "--tool-choice", "auto", "--fail-on-malformed")
    assert result.exit_code == 1
    assert "no call was made" in result.stderr


def test_a_server_that_only_fails_stops_the_run(mock, bench):
    mock.answer = lambda body: 500
    result = bench("torture", "--json", "run.json")
    assert result.exit_code == 1
    assert "requests keep failing: HTTP 500" in result.stderr
    assert not Path("run.json").exists()


def test_a_file_from_windows_holds_the_same_tasks(tmp_path):
    saved = tmp_path / "tasks.jsonl"
    saved.write_bytes(b"\xef\xbb\xbf" + BUILT_IN_TASKS.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read_tasks(saved) == read_tasks()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tools": ["rm"]}, "line 1: tools.0: no mock tool is named 'rm'"),
        ({"goal": {}}, "the goal holds from the start"),
        ({"goal": {"lamps": {"hall": 1}}}, "goal.lamps"),
        ({"goal": {"lights": {"Hall": 1}}}, "no light is in 'Hall'"),
        ({"beyond_schema": True}, "leave its goal empty"),
        ({"prompt": ""}, "line 1: prompt"),
    ],
)
def test_a_bad_task_gets_one_line_before_any_request(mock, bench, change, message):
    Path("tasks.jsonl").write_text(json.dumps(TASKS["one-light"].model_dump() | change))
    result = bench("torture", "--tasks", "tasks.jsonl")
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not mock.requests

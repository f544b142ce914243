"""Scripts a mock endpoint by the built-in cases' labels."""

import json
from pathlib import Path

from loadtest.grading.cases import BUILT_IN_CASES, read_cases
from tests.loadtest.mock_endpoint import Answer

CASES = {case.id: case for case in read_cases(BUILT_IN_CASES)}
WITH_CALLS = [name for name, case in CASES.items() if case.expected]


def case_of(body):
    return next(case for case in CASES.values() if case.messages == body["messages"])


def right_answer(body):
    wanted = [call for expected in case_of(body).expected for call in expected.items()]
    calls = [(name, json.dumps(_first_accepted(accepted))) for name, accepted in wanted]
    return Answer(calls, content="" if calls else "No tool is needed.")


def right_except(answers):
    """A model that gives these answers, by case id, and is right in every other case."""
    return lambda body: answers.get(case_of(body).id) or right_answer(body)


def write_cases(path, *ids):
    Path(path).write_text("".join(CASES[name].model_dump_json() + "\n" for name in ids))
    return path


def read(path):
    return json.loads(Path(path).read_text())


def fraction(rate):
    return rate["hits"], rate["count"]


def _first_accepted(accepted):
    firsts = {key: values[0] for key, values in accepted.items() if values[0] != ""}
    return {k: _first_accepted(v) if isinstance(v, dict) else v for k, v in firsts.items()}

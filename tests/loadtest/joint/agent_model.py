"""Scripts the mock endpoint by the labels of the joint benchmark's built-in cases."""

import json

from loadtest.grading.cases import all_cases
from loadtest.joint.cases import read_joint_files
from tests.loadtest.mock_endpoint import Answer

CASES = all_cases(read_joint_files((), None, None))
PROSE = "Here is the answer."


def case_of(body):
    """The case with the longest history that the request continues."""
    begun = (case for case in CASES if case.messages == body["messages"][: len(case.messages)])
    return max(begun, key=lambda case: len(case.messages))


def arm_of(body):
    if "response_format" not in body:
        return "tools"
    return {None: "format", "auto": "both", "none": "rewrite"}[body.get("tool_choice")]


def call(body):
    function = body["tools"][0]["function"]
    arguments = dict.fromkeys(function["parameters"]["required"], "x")
    return Answer([(function["name"], json.dumps(arguments))], finish_reason="tool_calls")


def formatted(body):
    question = body["messages"][0]
    known = next(case for case in CASES if case.answer and case.messages[0] == question)
    return Answer(content=json.dumps({key: values[0] for key, values in known.answer.items()}))


def ideal(body):
    if body.get("tool_choice") == "auto" and case_of(body).expected:
        return call(body)
    return formatted(body) if "response_format" in body else Answer(content=PROSE)


def ideal_except(arm, answer):
    return lambda body: answer(body) if arm_of(body) == arm else ideal(body)

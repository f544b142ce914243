"""What a model of each family would write, for the scripted model to follow."""

import json

import pytest

from serve.model.families import DIALECTS

every_dialect = pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)


def calling(dialect, *calls):
    """`calls` are names and parsed arguments."""
    return dialect.write_calls(
        [
            (name, json.dumps(arguments, ensure_ascii=False, separators=dialect.separators))
            for name, arguments in calls
        ]
    )


def answering(dialect, value):
    text = value if isinstance(value, str) else json.dumps(value, separators=dialect.separators)
    return dialect.before_answer + text

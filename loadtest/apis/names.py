"""The values of `--api`."""

from collections.abc import Iterable
from typing import Literal

from loadtest.accuracy.settings import Settings
from loadtest.apis.chat import CHAT, Api
from loadtest.apis.messages import MESSAGES
from loadtest.apis.responses import RESPONSES
from loadtest.cases import Case
from loadtest.errors import BenchError

ApiName = Literal["chat", "responses", "messages"]

APIS: dict[ApiName, Api] = {"chat": CHAT, "responses": RESPONSES, "messages": MESSAGES}


def check_translatable(name: ApiName, settings: Settings, cases: Iterable[Case]) -> None:
    if name != "chat" and settings.seed is not None:
        raise BenchError(f"--api {name} has no seed; leave out --seed")
    for case in cases:
        try:
            APIS[name].request(settings.request(case))
        except (LookupError, TypeError, ValueError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise BenchError(
                f"a message of the case {case.id!r} cannot go to --api {name}: {reason}; "
                "give text, and calls with ids and JSON arguments"
            ) from None

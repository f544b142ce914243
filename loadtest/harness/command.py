"""Makes a command of a benchmark, whose parameters may be groups of options."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from functools import wraps
from typing import Any

from loadtest.client.endpoint import Endpoint, Target
from loadtest.errors import BenchError, plain_errors
from loadtest.harness import options
from loadtest.harness.settings import Settings

Command = Callable[..., None]


def benchmark(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Gives Typer an option for each field of a group, and the command the whole group."""

    def decorate(command: Command) -> Command:
        parameters = inspect.signature(command).parameters
        groups: dict[str, Any] = {
            name: each.annotation
            for name, each in parameters.items()
            if is_dataclass(each.annotation)
        }
        members = {
            name: {n: p for n, p in inspect.signature(group).parameters.items() if n not in without}
            for name, group in groups.items()
        }

        @wraps(command)
        def run(**given: Any) -> None:
            with plain_errors():
                for name, group in groups.items():
                    given[name] = group(**{option: given.pop(option) for option in members[name]})
                command(**given)

        flat = [
            option.replace(kind=option.KEYWORD_ONLY)
            for name, parameter in parameters.items()
            for option in members.get(name, {name: parameter}).values()
        ]
        run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
        run.__annotations__ = {option.name: option.annotation for option in flat}
        return run

    return decorate


@dataclass(frozen=True, kw_only=True)
class OptionalServer:
    url: options.OptionalUrl = None
    model: options.Model = None
    api_key: options.ApiKey = None
    timeout: options.Timeout = 600

    def target(self) -> Target:
        return Target.model_validate(vars(self))

    def connect(self) -> Endpoint:
        return Endpoint(self.target())


@dataclass(frozen=True, kw_only=True)
class Server(OptionalServer):
    url: options.Url = field()  # A bare annotation would inherit the default.


@dataclass(frozen=True, kw_only=True)
class ServerOrSaved(OptionalServer):
    saved: options.Saved = None

    def __post_init__(self) -> None:
        if bool(self.url) == bool(self.saved):
            raise BenchError("give either --url, to measure, or --from, to report a saved run")


@dataclass(frozen=True, kw_only=True)
class Sending:
    temperature: options.Temperature = 0
    seed: options.Seed = None
    strict: options.Strict = False
    extra_body: options.ExtraBody = "{}"
    concurrency: options.Concurrency = 1

    def settings(self, **more: Any) -> Settings:
        extra_body = options.parse_extra_body(self.extra_body)
        return Settings.model_validate(vars(self) | {"extra_body": extra_body} | more)

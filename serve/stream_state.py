"""Where a reply stands: whether it has ended, and what another replica or attempt goes on from."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from serve.errors import ApiError
from serve.events import (
    Arguments,
    CallOpened,
    Event,
    Failed,
    Finished,
    Overridden,
    Reasoning,
    Started,
    Text,
)
from serve.request import Rejection, Request, Sent


@dataclass
class _Choice:
    reasoning: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    calls: list[tuple[str, list[str]]] = field(default_factory=list)
    finished: bool = False
    rejections: list[Rejection] = field(default_factory=list)

    @classmethod
    def of(cls, sent: Sent) -> "_Choice":
        calls = [(name, [arguments]) for name, arguments in sent.calls]
        return cls([sent.reasoning], [sent.text], calls, sent.finished, list(sent.rejections))

    def sent(self) -> Sent:
        calls = tuple((name, "".join(pieces)) for name, pieces in self.calls)
        texts = "".join(self.reasoning), "".join(self.text)
        return Sent(*texts, calls, self.finished, tuple(self.rejections))


class StreamState:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.error: ApiError | None = None
        self.restart()

    def restart(self) -> None:
        """For a reply of which the client has seen nothing."""
        request = self.request
        self._choices = [_Choice.of(request.sent_of(choice)) for choice in range(request.choices)]
        self.started: Started | None = None
        self.finished: dict[int, Finished] = {}
        self.has_output = False

    @property
    def has_ended(self) -> bool:
        return self.error is not None or len(self.finished) == self.request.choices

    def take(self, events: Iterable[Event]) -> list[Event]:
        """Returns those for the client: a resumed reply starts once, and a failure comes last."""
        taken = []
        for event in events:
            if self.error is None and not (self.started and isinstance(event, Started)):
                self._note(event)
                taken.append(event)
        return taken

    def _note(self, event: Event) -> None:
        self.has_output |= not isinstance(event, Started)
        match event:
            case Arguments():
                self._choices[event.choice].calls[event.call][1].append(event.text)
            case Text():
                self._choices[event.choice].text.append(event.text)
            case Reasoning():
                self._choices[event.choice].reasoning.append(event.text)
            case CallOpened():
                self._choices[event.choice].calls.append((event.name, []))
            case Overridden(rejection=Rejection() as rejection):
                self._choices[event.choice].rejections.append(rejection)
            case Finished():
                self._choices[event.choice].finished = True
                self.finished[event.choice] = event
            case Started():
                self.started = event
            case Failed():
                self.error = event.error

    def sent_of(self, choice: int) -> Sent:
        return self._choices[choice].sent()

    def remainder(self) -> Request | None:
        """None if the reply cannot be resumed: text alone does not tell which tokens were sent."""
        request = self.request
        if not self.has_output:
            return request
        if request.records or request.extras.token_ids or request.sampling.top_logprobs is not None:
            return None
        return replace(request, sent=tuple(choice.sent() for choice in self._choices))

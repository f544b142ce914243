"""The items of a Responses request's `input`."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from serve.request import Message, PastCall
from serve.wire.parsing.content import Content, Parts
from serve.wire.parsing.custom_tools import as_arguments
from serve.wire.parsing.fields import Items, Lenient, by_type
from serve.wire.parsing.parameters import PastArguments

STATELESS = "this server stores no responses; send the whole conversation in input"


class Named(Lenient):
    name: str
    namespace: str | None = None

    @property
    def full_name(self) -> str:
        return full_name(self.namespace, self.name)


def full_name(namespace: str | None, name: str) -> str:
    """What the model calls a tool."""
    return f"{namespace}.{name}" if namespace else name


class InputMessage(Lenient):
    role: Literal["system", "developer", "user", "assistant"]
    content: Content = Parts()

    def to_message(self) -> Message:
        role = "system" if self.role == "developer" else self.role
        return Message(role, self.content.text, images=self.content.images)


class FunctionCall(Named):
    call_id: str = ""
    arguments: PastArguments = ""

    def to_message(self) -> Message:
        call = PastCall(self.call_id, self.full_name, self.arguments)
        return Message("assistant", "", calls=(call,))


class CustomCall(Named):
    call_id: str = ""
    input: str = ""

    def to_message(self) -> Message:
        call = PastCall(self.call_id, self.full_name, as_arguments(self.input))
        return Message("assistant", "", calls=(call,))


class CallOutput(Lenient):
    call_id: str | None = None
    output: Content = Parts()

    def to_message(self) -> Message:
        return Message(
            "tool", self.output.text, answers_call=self.call_id, images=self.output.images
        )


class Thought(Lenient):
    text: str


class PastReasoning(Lenient):
    content: Items[Thought] = Field(default_factory=list)
    summary: Items[Thought] = Field(default_factory=list)

    def to_message(self) -> Message | None:
        text = "\n".join(thought.text for thought in self.content or self.summary)
        return Message("assistant", "", reasoning=text) if text else None


def _of_reasoning(item_id: str) -> str:
    if not item_id.startswith("rs_"):
        raise ValueError(f'{STATELESS}, which most clients do once "store" is false')
    return item_id


class Reference(Lenient):
    """A conversation means the same without its earlier thinking, but not without anything else."""

    id: Annotated[str, AfterValidator(_of_reasoning)]

    def to_message(self) -> None:
        return None


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


_ITEMS: dict[str, type[Lenient]] = {
    "message": InputMessage,
    "function_call": FunctionCall,
    "function_call_output": CallOutput,
    "custom_tool_call": CustomCall,
    "custom_tool_call_output": CallOutput,
    "reasoning": PastReasoning,
    "item_reference": Reference,
}
InputItem = Annotated[
    InputMessage | FunctionCall | CustomCall | CallOutput | PastReasoning | Reference,
    by_type(_ITEMS, default="message"),
]
Input = Annotated[Items[InputItem], Field(min_length=1), BeforeValidator(_as_items)]

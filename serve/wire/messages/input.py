"""The turns and content blocks of a Messages request."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from serve.request import Message, PastCall
from serve.wire.messages.signatures import hidden_in
from serve.wire.parsing.content import Content, Parts, read_parts
from serve.wire.parsing.fields import Items, Lenient, by_type
from serve.wire.parsing.parameters import PastArguments

Role = Literal["system", "user", "assistant"]

# Claude Code opens its system prompt with this, and changes it in every request.
_BILLING_HEADER = "x-anthropic-billing-header:"


class TextBlock(Lenient):
    text: str

    def to_message(self, role: Role) -> Message | None:
        is_label = self.text.startswith(_BILLING_HEADER) and "\n" not in self.text.strip()
        return None if role == "system" and is_label else Message(role, self.text)


class ImageBlock(Lenient):
    source: dict[str, Any]

    def to_message(self, role: Role) -> Message:
        text, images = read_parts([{"type": "image", "source": self.source}])
        return Message(role, text, images=images)


class ThinkingBlock(Lenient):
    thinking: str = ""
    """Empty in a redacted block, which only its maker can read."""
    signature: str = ""

    def to_message(self, role: Role) -> Message | None:
        thinking = self.thinking or hidden_in(self.signature)
        return Message("assistant", "", reasoning=thinking) if thinking else None


class ToolUse(Lenient):
    id: str = ""
    name: str
    input: PastArguments = "{}"

    def to_message(self, role: Role) -> Message:
        return Message("assistant", "", calls=(PastCall(self.id, self.name, self.input),))


def _references_as_text(content: Any) -> Any:
    """A client's own tool search returns these. The model already has every tool's definition."""
    if not isinstance(content, list):
        return content
    return [
        {"type": "text", "text": f"The tool {part.get('tool_name')} can now be called."}
        if isinstance(part, dict) and part.get("type") == "tool_reference"
        else part
        for part in content
    ]


class ToolResult(Lenient):
    tool_use_id: str
    content: Annotated[Content, BeforeValidator(_references_as_text)] = Parts()
    is_error: bool = False
    status: Literal["completed", "failed"] = "completed"

    def to_message(self, role: Role) -> Message:
        # Chat templates have no such flag, so the text has to say it.
        failed = self.is_error or self.status == "failed"
        text, images = self.content
        text = f"Error: {text}" if failed and not text.lower().startswith("error") else text
        return Message("tool", text, answers_call=self.tool_use_id, images=images)


def _as_blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


_BLOCKS: dict[str, type[Lenient]] = {
    "text": TextBlock,
    "image": ImageBlock,
    "thinking": ThinkingBlock,
    "redacted_thinking": ThinkingBlock,
    "tool_use": ToolUse,
    "tool_result": ToolResult,
}
Block = Annotated[TextBlock | ImageBlock | ThinkingBlock | ToolUse | ToolResult, by_type(_BLOCKS)]
System = Annotated[
    Items[Annotated[TextBlock, by_type({"text": TextBlock})]], BeforeValidator(_as_blocks)
]


class Turn(Lenient):
    role: Role
    content: Annotated[Items[Block], BeforeValidator(_as_blocks)] = Field(default_factory=list)

    def to_messages(self) -> list[Message]:
        pieces = filter(None, (block.to_message(self.role) for block in self.content))
        # A template wants each result next to its call.
        return sorted(pieces, key=lambda piece: piece.role != "tool")

"""Compares what Callseal writes under a chat template with what that template writes itself."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from serve.errors import ApiError
from serve.model.capabilities import ASK
from serve.model.derivation import probe_calls
from serve.model.detection import UnknownSyntaxError
from serve.model.generic_prompt import ChatMessage
from serve.model.marks import TAG
from serve.model.prompt import Prompter
from serve.model.replies import CALLS, TOOLS, Call, write
from serve.model.template import Template, chat_call, chat_tool
from serve.model.tokenizer import Tokenizer, read_vocabulary
from serve.request import Message, PastCall, Request

Match = Literal["equal", "differs"] | None
"""None where the template writes no calls."""

_CONTEXT = 2**20
_PLAIN_XML = re.compile("</?(?!think)[a-z]+>")  # Such as <type>, which no vocabulary has.
_RICH: Call = (
    CALLS[0][0],
    {
        "first": 'Zoë said "yes",\nand left.',
        "options": {"names": ["a", "b"], "on": True},
        "second": [1, 2],
        "third": -1.5,
        "verified": False,
    },
)


@dataclass(frozen=True)
class Finding:
    dialect: str | None
    """None if the model cannot be served."""
    origin: str
    """Where the dialect came from, or why there is none."""
    writes_calls: bool = False
    reasoning: bool = False
    prompt: Match = None
    call_text: Match = None


def survey(source: str) -> Finding:
    """Needs no model: the template runs on a vocabulary of bytes and of the tags that it names."""
    hf = _stand_in_tokenizer(source)
    tokenizer = Tokenizer(hf, read_vocabulary(hf, len(hf), [hf.eos_token_id]))
    try:
        Template(hf).render([ASK], [], {})
        prompter = Prompter(hf, tokenizer, _CONTEXT)
    except UnknownSyntaxError as error:
        generic = Prompter(hf, tokenizer, _CONTEXT, "generic")
        writes_calls = generic.replies.capabilities.calls is not None
        return Finding(None, str(error), writes_calls, generic.thinking is not None)
    except ApiError as error:
        return Finding(None, f"given one plain question, {error.message}")
    return compare(prompter, tokenizer)


def compare(prompter: Prompter, tokenizer: Tokenizer) -> Finding:
    name, origin, reasons = prompter.dialect.name, prompter.detected.origin, bool(prompter.thinking)
    if prompter.replies.capabilities.calls is None:
        return Finding(name, origin, False, reasons)
    matches = _same_prompt(prompter, tokenizer), _same_calls(prompter)
    prompt, call_text = ("equal" if same else "differs" for same in matches)
    return Finding(name, origin, True, reasons, prompt, call_text)  # type: ignore[arg-type]


def _same_calls(prompter: Prompter) -> bool:
    replies, dialect = prompter.replies, prompter.dialect
    calls = (_RICH, *probe_calls(replies, dialect)[1:])
    theirs = replies.calls(calls, prompter.thinking, dialect)
    ours = write(dialect, calls).lstrip()
    # Where the syntax takes two spellings, the choice is left to the model.
    if dialect.tags and dialect.tags.python_literals:
        theirs = theirs.replace("False", "false")
    if dialect.notation and dialect.notation.line_breaks:
        ours, theirs = (text.replace("\\n", "\n") for text in (ours, theirs))
    return theirs.replace("\\u00eb", "ë").startswith(ours)


def _same_prompt(prompter: Prompter, tokenizer: Tokenizer) -> bool:
    """Of two questions, each followed by a call and its result."""
    dialect, form = prompter.dialect, prompter.replies.capabilities.calls
    assert form is not None
    ours: list[Message] = []
    theirs: list[ChatMessage] = []

    def say(role: Any, text: str) -> None:
        ours.append(Message(role, text))
        theirs.append({"role": role, "content": text})

    for index, (name, arguments) in enumerate((_RICH, CALLS[1])):
        if index:
            say("assistant", "It is done.")
        say("user", f"Do step {index}.")
        call_id = dialect.id_of(name, index) or f"call{index:05}"
        text = json.dumps(arguments, ensure_ascii=False, separators=dialect.separators)
        ours.append(Message("assistant", "", calls=(PastCall(call_id, name, text),)))
        ours.append(Message("tool", "Done.", answers_call=call_id))
        call = chat_call(call_id, name, text if form.text_arguments else arguments)
        theirs.append({"role": "assistant", "content": form.no_content, "tool_calls": [call]})
        theirs.append({"role": "tool", "content": "Done.", "name": name, "tool_call_id": call_id})
    try:
        prompt = tokenizer.decode(prompter.encode(Request(tuple(ours), TOOLS)))
    except ApiError:
        return False
    own = prompter.replies.template.probe(theirs, [chat_tool(tool) for tool in TOOLS])
    return prompt == tokenizer.decode(tokenizer.encode_markup(own))


def _stand_in_tokenizer(source: str) -> Any:
    from tokenizers import Tokenizer as Backend
    from tokenizers import decoders, models, pre_tokenizers
    from transformers import TokenizersBackend

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Backend(models.BPE({letter: id_ for id_, letter in enumerate(letters)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tags = {tag for tag in re.findall(TAG, source) if not _PLAIN_XML.fullmatch(tag)}
    backend.add_special_tokens(sorted({"<s>", "</s>", *tags}))
    return TokenizersBackend(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=source
    )

"""The dialects that have a name. Most families need none: theirs is derived from the template."""

from dataclasses import replace

from serve.model.dialect import (
    A_SENTENCE_OR_TWO,
    Dialect,
    Elements,
    Notation,
    Tags,
    Thinking,
)

_THINK = Thinking("<think>", "</think>")

HERMES = Dialect(
    name="hermes",
    opener="<tool_call>",
    before_name='\n{"name": "',
    before_arguments='", "arguments": ',
    after_arguments="}\n",
    closer="</tool_call>",
    between_calls="\n",
)

GENERIC = replace(HERMES, name="generic", in_template=False)

LLAMA_3 = Dialect(
    name="llama3",
    opener="<|python_tag|>",
    before_name='{"name": "',
    before_arguments='", "parameters": ',
    after_arguments="}",
    closer="",
    between_calls="",
    parallel=False,
    bare_openings=('{"name": "', '{"type": "function", "name": "'),
    optional_opener=True,
)

MISTRAL = Dialect(
    name="mistral",
    opener="[TOOL_CALLS]",
    before_name='[{"name": "',
    before_arguments='", "arguments": ',
    after_arguments="}",
    closer="",
    between_calls=", ",
    later_opening='{"name": "',
    after_calls="]",
    call_id="alphanumeric",
)

MISTRAL_V3 = replace(
    MISTRAL,
    name="mistral-v3",
    before_name=' [{"name": "',
)

MISTRAL_V11 = Dialect(
    name="mistral-v11",
    opener="[TOOL_CALLS]",
    before_name="",
    before_arguments="[ARGS]",
    after_arguments="",
    closer="",
    between_calls="",
    call_id="alphanumeric",
    preamble=A_SENTENCE_OR_TWO,
)

KIMI_K2 = Dialect(
    name="kimi-k2",
    opener="<|tool_calls_section_begin|>",
    before_name="<|tool_call_begin|>functions.",
    before_arguments=":{index}<|tool_call_argument_begin|>",
    after_arguments="",
    closer="<|tool_call_end|>",
    between_calls="",
    later_opening="<|tool_call_begin|>functions.",
    after_calls="<|tool_calls_section_end|>",
    call_id="indexed",
    preamble=A_SENTENCE_OR_TWO,
)

DEEPSEEK_V3 = Dialect(
    name="deepseek-v3",
    opener="<｜tool▁calls▁begin｜>",
    before_name="<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
    before_arguments="\n```json\n",
    after_arguments="\n```",
    closer="<｜tool▁call▁end｜>",
    between_calls="\n",
    later_opening="<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
    after_calls="<｜tool▁calls▁end｜>",
    preamble=A_SENTENCE_OR_TWO,
)

DEEPSEEK_V3_1 = Dialect(
    name="deepseek-v3.1",
    opener="<｜tool▁calls▁begin｜>",
    before_name="<｜tool▁call▁begin｜>",
    before_arguments="<｜tool▁sep｜>",
    after_arguments="",
    closer="<｜tool▁call▁end｜>",
    between_calls="",
    later_opening="<｜tool▁call▁begin｜>",
    after_calls="<｜tool▁calls▁end｜>",
    thinking=_THINK,
    preamble=A_SENTENCE_OR_TWO,
)

HARMONY = Dialect(
    name="harmony",
    opener="<|channel|>commentary to=functions",
    before_name=".",
    before_arguments=" <|constrain|>json<|message|>",
    after_arguments="",
    closer="<|call|>",
    between_calls="",
    separators=(",", ":"),
    parallel=False,
    before_answer="<|channel|>final<|message|>",
    before_aside="<|channel|>commentary<|message|>",
    thinking=Thinking("<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant"),
    signature=("to=functions.{name}", "<|channel|>commentary", "<|call|>"),
)

GLM_4_7 = Dialect(
    name="glm-4.7",
    opener="<tool_call>",
    before_name="",
    before_arguments="",
    after_arguments="",
    closer="</tool_call>",
    between_calls="",
    tags=Tags("<arg_key>", "</arg_key><arg_value>", "</arg_value>"),
    thinking=_THINK,
    preamble=A_SENTENCE_OR_TWO,
)

GLM_4_5 = replace(
    GLM_4_7,
    name="glm-4.5",
    before_arguments="\n",
    between_calls="\n",
    tags=Tags("<arg_key>", "</arg_key>\n<arg_value>", "</arg_value>\n"),
    thinking=replace(_THINK, after="\n"),
)

QWEN3_CODER = Dialect(
    name="qwen3-coder",
    opener="<tool_call>",
    before_name="\n<function=",
    before_arguments=">\n",
    after_arguments="</function>\n",
    closer="</tool_call>",
    between_calls="\n",
    bare_openings=("<function=",),
    tags=Tags("<parameter=", ">\n", "\n</parameter>\n", python_literals=True),
    preamble=A_SENTENCE_OR_TWO,
)


def _dsml(name: str, calls: str, invoke: str = "invoke", parameter: str = "parameter") -> Dialect:
    return Dialect(
        name=name,
        before_calls="\n\n",
        opener=f"<｜DSML｜{calls}>",
        before_name=f'\n<｜DSML｜{invoke} name="',
        before_arguments='">\n',
        after_arguments="",
        closer=f"</｜DSML｜{invoke}>",
        between_calls="\n",
        later_opening=f'<｜DSML｜{invoke} name="',
        after_calls=f"\n</｜DSML｜{calls}>",
        bare_openings=(f'<｜DSML｜{invoke} name="',),
        tags=Tags(
            before_key=f'<｜DSML｜{parameter} name="',
            before_value='" string="',
            before_string='true">',
            before_json='false">',
            after_value=f"</｜DSML｜{parameter}>\n",
            no_arguments="\n",
        ),
        thinking=_THINK,
        preamble=A_SENTENCE_OR_TWO,
    )


DEEPSEEK_V3_2 = _dsml("deepseek-v3.2", "function_calls")
DEEPSEEK_V4 = _dsml("deepseek-v4", "tool_calls")
DEEPSEEK_V4_1 = _dsml("deepseek-v4.1", " calls", " invoke", " parameter")

GEMMA_4 = Dialect(
    name="gemma4",
    opener="<|tool_call>",
    before_name="call:",
    before_arguments="{",
    after_arguments="}",
    closer="<tool_call|>",
    between_calls="",
    separators=(",", ":"),
    notation=Notation(":", ('<|"|>',), sorted_keys=True),
    thinking=Thinking("<|channel>thought\n", "<channel|>"),
    preamble=A_SENTENCE_OR_TWO,
)

LFM_2 = Dialect(
    name="lfm2",
    opener="<|tool_call_start|>",
    before_name="[",
    before_arguments="(",
    after_arguments=")",
    closer="",
    between_calls=", ",
    later_opening="",
    after_calls="]<|tool_call_end|>",
    notation=Notation("=", ("'", '"'), python_literals=True, line_breaks=True, nested="json"),
)

LLAMA_4 = replace(
    LFM_2,
    name="llama4",
    opener="<|python_start|>",
    after_calls="]",
    bare_openings=("[",),
    optional_opener=True,
    notation=Notation("=", ('"', "'"), python_literals=True, nested="quoted"),
    signature=("[{name}(first=", "<|eot"),
)

KIMI_K3 = Dialect(
    name="kimi-k3",
    opener="<|close|>response<|sep|><|open|>tools<|sep|>",
    before_name='<|open|>call tool="',
    before_arguments='" index="{index}"<|sep|>',
    after_arguments="",
    closer="<|close|>call<|sep|>",
    between_calls="",
    later_opening='<|open|>call tool="',
    after_calls="<|close|>tools<|sep|>",
    after_answer="<|close|>response<|sep|><|close|>",
    numbering="reply",
    tags=Tags(
        before_key='<|open|>argument key="',
        before_value='" type="',
        before_string='string"<|sep|>',
        before_json='{type}"<|sep|>',
        after_value="<|close|>argument<|sep|>",
    ),
    thinking=Thinking("<|open|>think<|sep|>", "<|close|>think<|sep|>", "<|open|>response<|sep|>"),
    preamble=A_SENTENCE_OR_TWO,
    signature=('<|open|>call tool="{name}" index="1"<|sep|><|open|>argument key="',),
)

_M3 = "]<]minimax[>["

MINIMAX_M3 = Dialect(
    name="minimax-m3",
    opener=f"{_M3}<tool_call>",
    before_name=f'\n{_M3}<invoke name="',
    before_arguments='">',
    after_arguments="",
    closer=f"{_M3}</invoke>",
    between_calls="\n",
    later_opening=f'{_M3}<invoke name="',
    after_calls=f"\n{_M3}</tool_call>",
    elements=Elements(_M3),
    thinking=Thinking("<mm:think>", "</mm:think>"),
    preamble=A_SENTENCE_OR_TWO,
)

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        HERMES,
        GENERIC,
        LLAMA_3,
        MISTRAL,
        MISTRAL_V3,
        MISTRAL_V11,
        KIMI_K2,
        DEEPSEEK_V3,
        DEEPSEEK_V3_1,
        HARMONY,
        GLM_4_7,
        GLM_4_5,
        QWEN3_CODER,
        DEEPSEEK_V3_2,
        DEEPSEEK_V4,
        DEEPSEEK_V4_1,
        GEMMA_4,
        LFM_2,
        LLAMA_4,
        KIMI_K3,
        MINIMAX_M3,
    )
}

GRANITE_3 = replace(MISTRAL, name="granite-3", opener="<|tool_call|>", call_id="any")
PHI_4_MINI = replace(GRANITE_3, name="phi-4-mini", after_calls="]<|/tool_call|>")

KNOWN_BY_HINT = {
    "<|/tool|>": PHI_4_MINI,
    "<|tool_call|>": GRANITE_3,
    "<|tool_calls_section_begin|>": KIMI_K2,
    "List of tools: ": LFM_2,
}
"""For templates that list tools, and neither write calls nor teach them: a text in the source."""

"""Each family's added tokens, and the name of vLLM's parser for it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Family:
    name: str
    parser: str
    stops: tuple[str, ...]
    special: tuple[str, ...]
    unmarked: tuple[str, ...] = ()
    """Added to the vocabulary, but not marked as special."""

    @property
    def control(self):
        return (*self.stops, *self.special, *self.unmarked)

    @property
    def template(self):
        return (Path(__file__).parent / "templates" / f"{self.name}.jinja").read_text()


def _tags(form, names):
    return tuple(form.format(name) for name in names.split())


_THINK = ("<think>", "</think>")
_QWEN = {
    "stops": ("<|im_end|>",),
    "special": ("<|im_start|>",),
    "unmarked": (*_tags("<{}>", "tool_call /tool_call tool_response /tool_response"), *_THINK),
}
_GLM = {
    "stops": ("<|user|>", "<|observation|>"),
    "special": ("<|system|>", "<|assistant|>"),
    "unmarked": (*_QWEN["unmarked"], *_tags("<{}>", "arg_key /arg_key arg_value /arg_value")),
}
_DEEPSEEK = {
    "stops": ("<｜end▁of▁sentence｜>",),
    "special": (),
    "unmarked": (
        *_tags(
            "<｜{}｜>",
            "User Assistant tool▁calls▁begin tool▁calls▁end tool▁call▁begin tool▁call▁end "
            "tool▁sep tool▁output▁begin tool▁output▁end",
        ),
        *_THINK,
    ),
}
_DSML = _DEEPSEEK | {"unmarked": ("<｜User｜>", "<｜Assistant｜>", "｜DSML｜", *_THINK)}
_MISTRAL = _tags(
    "[{}]", "INST /INST AVAILABLE_TOOLS /AVAILABLE_TOOLS TOOL_CALLS TOOL_RESULTS /TOOL_RESULTS"
)
_MISTRAL_V11 = _tags("[{}]", "SYSTEM_PROMPT /SYSTEM_PROMPT TOOL_CONTENT CALL_ID ARGS THINK /THINK")

FAMILIES = {
    family.name: family
    for family in (
        Family("hermes", "hermes", **_QWEN),
        Family("generic", "hermes", **_QWEN),
        Family(
            "llama3",
            "llama3_json",
            ("<|eot_id|>", "<|eom_id|>"),
            _tags("<|{}|>", "start_header_id end_header_id python_tag"),
        ),
        Family("mistral", "mistral", ("</s>",), _MISTRAL),
        Family("mistral-v3", "mistral", ("</s>",), _MISTRAL),
        Family("mistral-v11", "mistral", ("</s>",), _MISTRAL + _MISTRAL_V11),
        Family(
            "kimi-k2",
            "kimi_k2",
            ("<|im_end|>",),
            _tags("<|im_{}|>", "system user assistant middle"),
            _tags(
                "<|tool_{}|>",
                "calls_section_begin calls_section_end call_begin call_argument_begin call_end",
            ),
        ),
        Family("deepseek-v3", "deepseek_v3", **_DEEPSEEK),
        Family("deepseek-v3.1", "deepseek_v31", **_DEEPSEEK),
        Family(
            "harmony",
            "openai",
            ("<|return|>", "<|call|>"),
            _tags("<|{}|>", "start end message channel constrain"),
        ),
        Family("glm-4.5", "glm45", **_GLM),
        Family("glm-4.7", "glm47", **_GLM),
        Family("qwen3-coder", "qwen3_coder", **_QWEN),
        Family("deepseek-v3.2", "deepseek_v32", **_DSML),
        Family("deepseek-v4", "deepseek_v4", **_DSML),
        Family("deepseek-v4.1", "deepseek_v41", **_DSML),
        Family(
            "gemma4",
            "gemma4",
            ("<turn|>", "<|tool_response>"),
            (
                *_tags("<|{}>", 'turn channel tool_call "|'),
                *_tags("<{}|>", "channel tool_call tool_response"),
            ),
        ),
        Family(
            "lfm2",
            "lfm2",
            ("<|im_end|>",),
            _tags("<|{}|>", "im_start tool_call_start tool_call_end"),
        ),
        Family(
            "llama4",
            "llama4_pythonic",
            ("<|eot|>", "<|eom|>"),
            _tags("<|{}|>", "header_start header_end python_start python_end"),
        ),
        Family("kimi-k3", "kimi_k3", ("<|end_of_msg|>",), _tags("<|{}|>", "open close sep")),
        Family(
            "minimax-m3",
            "minimax_m3",
            ("[e~[",),
            ("]~b]", "]<]minimax[>["),
            _tags("<{}>", "tool_call /tool_call mm:think /mm:think"),
        ),
    )
}

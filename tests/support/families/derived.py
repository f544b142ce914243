"""Families that have no record, so all that is known of them comes from their templates.

Their turns have granite's headers, by which the scripted model finds its reply."""

from dataclasses import dataclass

_TURNS = """\
{%- if tools %}{{ '<|start_of_role|>system<|end_of_role|>' + tools | tojson }}{% endif %}
{%- for m in messages %}
  {{- '<|start_of_role|>' + m.role + '<|end_of_role|>' }}
  {%- if m.reasoning_content %}THOUGHT{% endif %}
  {%- if m.tool_calls %}
    {%- set past = messages[:loop.index0] | selectattr('role', 'eq', 'tool') | list | length %}
    {{- m.content }}
    {%- for c in m.tool_calls %}
      {%- set f, first, last, n = c.function, loop.first, loop.last, past + loop.index0 %}CALL
    {%- endfor %}
  {%- elif m.role == 'assistant' %}ANSWER
  {%- else %}{{ m.content }}{% endif %}
  {{- '<|end_of_text|>' }}
{%- endfor %}
{%- if add_generation_prompt %}<|start_of_role|>assistant<|end_of_role|>PROMPT{% endif %}"""

_JSON = """{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}"""
_VALUE = "{{ v if v is string else v | tojson }}"
_EACH = "{% for k, v in f.arguments | items %}"


def chat_template(call, thought="", answer="", prompt=""):
    """`thought` and `answer` have a `…` where their text goes."""
    parts = {
        "THOUGHT": thought.replace("…", "{{ m.reasoning_content }}"),
        "ANSWER": (answer or "…").replace("…", "{{ m.content }}"),
        "CALL": call,
        "PROMPT": prompt,
    }
    template = _TURNS
    for place, text in parts.items():
        template = template.replace(place, text.replace("\n", "{{ '\\n' }}"))
    return template


@dataclass(frozen=True)
class Derived:
    template: str
    calls: str
    """How it writes `lamp` with `{"room": "attic", "level": 2}`, and then `bell` with nothing."""
    tokens: tuple[str, ...] = ()
    parser: str | None = None
    """vLLM's, if it has one."""
    thought: str = ""
    """What stands ahead of an answer, from the end of the header on."""
    answer: str = "…"
    prompt: str = ""


def _derived(call, calls, tokens="", parser=None, thought="", answer="…", prompt=""):
    template = chat_template(
        call, thought.removeprefix("" if "<" in prompt else prompt), answer, prompt
    )
    return Derived(template, calls, tuple(tokens.split()), parser, thought, answer, prompt)


_LAMP = '{"room": "attic", "level": 2}'
_LISTED = f'[{{"name": "lamp", "arguments": {_LAMP}}}, {{"name": "bell", "arguments": {{}}}}]'

DERIVED = {
    "tags in a section": _derived(
        "{{ '<minimax:tool_call>' if first }}\n<invoke name=\"{{ f.name }}\">\n"
        f'{_EACH}<parameter name="{{{{ k }}}}">{_VALUE}</parameter>\n{{% endfor %}}</invoke>'
        "{% if last %}\n</minimax:tool_call>{% endif %}",
        '<minimax:tool_call>\n<invoke name="lamp">\n<parameter name="room">attic</parameter>\n'
        '<parameter name="level">2</parameter>\n</invoke>\n<invoke name="bell">\n</invoke>\n'
        "</minimax:tool_call>",
        "<minimax:tool_call> </minimax:tool_call>",
        "minimax_m2",
        thought="<think>\n…\n</think>\n\n",
        prompt="<think>\n",
    ),
    "tags": _derived(
        "{% if not first %}\n{% endif %}<seed:tool_call>\n<function={{ f.name }}>\n"
        f"{_EACH}<parameter={{{{ k }}}}>{_VALUE}</parameter>\n{{% endfor %}}"
        "</function>\n</seed:tool_call>",
        "<seed:tool_call>\n<function=lamp>\n<parameter=room>attic</parameter>\n"
        "<parameter=level>2</parameter>\n</function>\n</seed:tool_call>\n"
        "<seed:tool_call>\n<function=bell>\n</function>\n</seed:tool_call>",
        "<seed:tool_call> </seed:tool_call> <seed:think> </seed:think>",
        "seed_oss",
        thought="<seed:think>…</seed:think>\n",
    ),
    "names as keys": _derived(
        "{{ '<|tools_prefix|>[' if first else ', ' }}{{ {f.name: f.arguments} | tojson }}"
        "{{ ']<|tools_suffix|>' if last }}",
        f'<|tools_prefix|>[{{"lamp": {_LAMP}}}, {{"bell": {{}}}}]<|tools_suffix|>',
        "<|tools_prefix|> <|tools_suffix|>",
        "apertus",
    ),
    "numbered": _derived(
        "{{ '<|ACTION|>[' if first else ',' }}\n"
        '  {"number": "{{ n }}", "tool": "{{ f.name }}", "with": {{ f.arguments | tojson }}}'
        "{% if last %}\n]<|/ACTION|>{% endif %}",
        f'<|ACTION|>[\n  {{"number": "0", "tool": "lamp", "with": {_LAMP}}},\n'
        '  {"number": "1", "tool": "bell", "with": {}}\n]<|/ACTION|>',
        "<|ACTION|> <|/ACTION|> <|PLAN|> <|/PLAN|> <|TEXT|> <|/TEXT|>",
        thought="<|PLAN|>…<|/PLAN|>",
        answer="<|TEXT|>…<|/TEXT|>",
        prompt="<|PLAN|>",
    ),
    "no tokens": _derived(
        f"{{{{ '<CALLS>[' if first else ', ' }}}}{_JSON}{{{{ ']</CALLS>' if last }}}}",
        f"<CALLS>{_LISTED}</CALLS>",
        thought="My reasoning steps:\n…\n[FINAL REPLY]\n",
        prompt="My reasoning steps:\n",
    ),
    "no opener": _derived(
        f"{{{{ '[' if first else ', ' }}}}{_JSON}{{{{ ']' if last }}}}", _LISTED, parser="xlam"
    ),
    "python": _derived(
        "{% if first %}<calls>{% else %}\n{% endif %}{{ f.name }}("
        f"{_EACH}{{{{ ', ' if not loop.first }}}}{{{{ k }}}}={{{{ v | tojson }}}}{{% endfor %}})"
        "{{ '</calls>' if last }}",
        '<calls>lamp(room="attic", level=2)\nbell()</calls>',
        "<calls> </calls>",
    ),
    "name in the opener": _derived(
        "<function={{ f.name }}>{{ f.arguments | tojson(separators=(',', ':')) }}</function>",
        '<function=lamp>{"room":"attic","level":2}</function><function=bell>{}</function>',
    ),
}

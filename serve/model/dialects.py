"""How each model family writes a tool call. A new family is one more record."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Dialect:
    name: str
    opener: str
    before_name: str
    before_arguments: str
    after_arguments: str
    closer: str
    between_calls: str
    separators: tuple[str, str] = (", ", ": ")
    in_template: bool = True
    """Whether the model's chat template writes the tools and past calls. If not, we do."""

    def write_call(self, name: str, arguments: str) -> str:
        return (
            f"{self.opener}{self.before_name}{name}{self.before_arguments}"
            f"{arguments}{self.after_arguments}{self.closer}"
        )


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

DIALECTS = {dialect.name: dialect for dialect in (HERMES, GENERIC)}

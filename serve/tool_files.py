"""Reads a file of tools, or one schema, as people save them."""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import yaml

from serve.errors import StartupError

_ARGUMENT_FIELDS = ("parameters", "input_schema", "inputSchema")
_NO_ARGUMENTS = {"type": "object", "properties": {}}


class ToolFileError(StartupError):
    """The file cannot be read as tools or as a schema."""


@dataclass(frozen=True)
class NamedSchema:
    """A tool's arguments or, if not `is_tool`, a bare schema named after its file."""

    name: str
    schema: Any
    is_tool: bool = True
    description: str = ""

    def as_openai_tool(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.schema}
        return {"type": "function", "function": function}


def read_tools(path: Path) -> list[NamedSchema]:
    """The schemas in an OpenAI or Anthropic tools list or request, an MCP `tools/list` reply,
    one tool, or a bare schema. A file named .yaml or .yml is YAML, and any other is JSON.
    The path `-` stands for JSON on standard input.
    """
    piped = path == Path("-")
    source = "standard input" if piped else str(path)
    document = _load(path, source, sys.stdin.buffer.read if piped else path.read_bytes)
    if isinstance(document, dict):
        reply = document.get("result", document)
        if isinstance(reply, dict) and "tools" in reply:
            document = reply["tools"]
        elif "jsonrpc" in document:
            raise ToolFileError(f"{source} is a JSON-RPC message, but not a reply that lists tools")
        elif _is_tool(document):
            document = [document]
        else:
            return [NamedSchema("stdin" if piped else path.stem, document, is_tool=False)]
    if not isinstance(document, list) or not document:
        raise ToolFileError(f"{source} holds neither a schema nor a list of tools")
    tools: dict[str, NamedSchema] = {}
    for number, entry in enumerate(document, 1):
        tool = _tool(entry, f"{source}, tool {number}")
        if tools.setdefault(tool.name, tool) is not tool:
            raise ToolFileError(f"{source}, tool {number}: the name {tool.name!r} is used twice")
    return list(tools.values())


def _is_tool(document: dict[str, Any]) -> bool:
    has_arguments = "name" in document and any(field in document for field in _ARGUMENT_FIELDS)
    return has_arguments or document.get("type") == "function"


def _tool(entry: Any, place: str) -> NamedSchema:
    tool = entry.get("function", entry) if isinstance(entry, dict) else None
    if not isinstance(tool, dict) or not isinstance(tool.get("name"), str):
        raise ToolFileError(f"{place}: a tool is an object with a name")
    schemas = [tool[field] for field in _ARGUMENT_FIELDS if tool.get(field) is not None]
    description = str(tool.get("description") or "")
    return NamedSchema(tool["name"], schemas[0] if schemas else _NO_ARGUMENTS, True, description)


def _load(path: Path, source: str, read: Callable[[], bytes]) -> Any:
    # Given bytes, both parsers recognise a byte order mark and UTF-16.
    try:
        if path.suffix.lower() in (".yaml", ".yml"):
            return yaml.load(read(), _JsonLoader)
        return json.loads(read())
    except OSError as error:
        raise ToolFileError(f"cannot read {source}: {error.strerror}") from None
    except (UnicodeDecodeError, yaml.reader.ReaderError):
        raise ToolFileError(f"{source} is not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        place = f"{source}, line {error.lineno}, column {error.colno}"
        raise ToolFileError(f"{place}: not JSON ({error.msg}); name YAML files .yaml") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ToolFileError(f"{source}{line}: not YAML ({error.problem})") from None
    except RecursionError:
        raise ToolFileError(f"{source} nests too deeply to read") from None
    except ValueError as error:
        raise ToolFileError(f"{source}: {error}") from None


class _JsonLoader(yaml.SafeLoader):
    """YAML 1.2's scalars. To PyYAML's 1.1, `no` is false, `1e3` text and `2024-01-01` a date."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        for key, _ in node.value:
            key.tag = "tag:yaml.org,2002:str"  # JSON has no other kind of key.
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(?:0|[1-9][0-9]*)",
    "float": r"[-+]?(?:\.[0-9]+|(?:0|[1-9][0-9]*)(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _JsonLoader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None
    )

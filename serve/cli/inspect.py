"""`callseal inspect` and `callseal inspect-templates`."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from loadtest.errors import printable
from serve.config import SharedConfig
from serve.engine.platform import hide_media_packages
from serve.errors import StartupError
from serve.model.hub import find_model
from serve.settings.checks import validate
from serve.settings.file import read_file

if TYPE_CHECKING:
    from serve.model.survey import Finding

_AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def inspect(
    model: Annotated[str, Argument(help="A Hugging Face name, or a folder.")],
    as_json: _AsJson = False,
    dialect: Annotated[str | None, Option(metavar="NAME", help="As for `serve`.")] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="A config file, for its `dialects`.")
    ] = None,
    revision: Annotated[str | None, Option(help="A branch, tag or commit of the model.")] = None,
    trust_remote_code: Annotated[
        bool, Option("--trust-remote-code", help="Run the model's own tokenizer code.")
    ] = False,
) -> None:
    """Show how a model would be served. Needs neither its weights nor a GPU."""
    hide_media_packages()
    own = _own_dialects(config) if config else ()
    folder = find_model(model, revision, weights=False)
    with redirect_stdout(sys.stderr):  # vLLM logs there.
        from serve.engine.model_files import load_tokenizer
        from serve.model.description import describe

        report = describe(*load_tokenizer(folder, trust_remote_code), dialect, own)
    echo(json.dumps(report, indent=2) if as_json else "\n".join(_lines(report)))


def _own_dialects(config: Path) -> Any:
    layer = read_file(config)
    return validate(SharedConfig, {"dialects": layer.values.get("dialects", ())}, [layer]).dialects


def _lines(report: dict[str, Any]) -> list[str]:
    thinking = report["thinking"]
    facts = {
        "Dialect": f"{report['dialect']} ({report['origin']})",
        "Prompts": report["renderer"],
        "Thinking": f"{thinking['opener']} ... {thinking['closer']}" if thinking else "none",
        "Efforts": ", ".join(report["efforts"]) or "the template reads none",
    }
    blocks = {
        "History": "\n".join(report["history"]) or "It reaches the template as it is.",
        "Sample prompt": report["prompt"],
        "Sample call": report["call"],
    }
    lines = [f"{name + ':':10}{printable(fact)}" for name, fact in facts.items()]
    for name, text in blocks.items():
        lines += ["", f"{name}:", indent("\n".join(map(printable, text.split("\n"))), "  ")]
    return lines


def inspect_templates(
    folders: Annotated[list[Path], Argument(help="Folders of .jinja files, or single files.")],
    as_json: _AsJson = False,
) -> None:
    """Compare Callseal's prompts and calls with those that each chat template writes itself."""
    hide_media_packages()
    files = [file for folder in folders for file in _templates_in(folder)]
    findings = {str(file): _survey(file) for file in files}
    if as_json:
        rows = [{"template": name, **asdict(finding)} for name, finding in findings.items()]
        echo(json.dumps(rows, indent=2))
        return
    names = [printable(file.stem) for file in files]
    row = f"{{:{max(map(len, ['template', *names]))}}}  {{:14}} {{:9}} {{:8}} {{}}".format
    echo(row("template", "dialect", "thinking", "prompt", "call text"))
    for name, found in zip(names, (findings[str(file)] for file in files), strict=True):
        thinks = "yes" if found.reasoning else "no"
        dialect = found.dialect or "(refused)"
        echo(row(name, dialect, thinks, found.prompt or "-", found.call_text or "-"))
    for file, found in findings.items():
        if found.dialect is None:
            echo(f"\n{printable(Path(file).stem)}: {printable(found.origin)}")
    calling = [found for found in findings.values() if found.writes_calls]
    equal = sum(found.call_text == "equal" for found in calling)
    native = sum(found.dialect is not None for found in calling)
    echo(
        f"\n{len(calling)} of {len(findings)} templates write calls. {native} of them get a native "
        f"dialect, and {equal} with equal call text."
    )


def _templates_in(folder: Path) -> list[Path]:
    if files := [folder] if folder.is_file() else sorted(folder.rglob("*.jinja")):
        return files
    raise StartupError(f"{folder} is neither a template nor a folder with .jinja files")


def _survey(file: Path) -> "Finding":
    from serve.model.survey import Finding, survey

    try:
        return survey(file.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        return Finding(None, f"it cannot be read: {error}")

"""`callseal bench schemas`."""

from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from loadtest.errors import BenchError
from loadtest.harness.command import benchmark
from loadtest.harness.files import Files
from loadtest.harness.loops import measuring
from loadtest.schemas.peers import PEERS
from loadtest.schemas.report import SchemasRun, Trials, report
from loadtest.schemas.scaling import measure_scaling
from loadtest.schemas.sets import read_set
from loadtest.schemas.trials import OURS, Settings, load_tokenizer, run_trials


@benchmark(without=("against", "label"))
def schemas(
    files: Files,
    sets: Annotated[
        list[Path],
        Argument(help="Sets of {id, schema, valid, invalid} lines, as .jsonl or .jsonl.gz."),
    ],
    peers: Annotated[bool, Option(help="Also run XGrammar and llguidance.")] = True,
    limit: Annotated[int | None, Option(min=1, help="Only each set's first N schemas.")] = None,
    prefixes: Annotated[
        int, Option(min=0, help="Close this many prefixes of each valid instance; 0 for all.")
    ] = 8,
    tokenizer: Annotated[
        Path | None,
        Option(metavar="FILE", help="A tokenizer.json to feed by. Default: four bytes a token."),
    ] = None,
    timeout: Annotated[float, Option(min=1, help="Seconds that one schema may take.")] = 60,
) -> None:
    """Measure how many public schemas are enforced exactly, and how fast. Needs no server."""
    files.check(*sets, tokenizer)
    settings = Settings(prefixes=prefixes, tokenizer=tokenizer, timeout=timeout)
    engines = {OURS: OURS} | ({name: _versioned(name) for name in PEERS} if peers else {})
    read = [(path.name.split(".")[0], read_set(path, limit)) for path in sets]
    if tokenizer:
        try:
            load_tokenizer(tokenizer)
        except Exception as error:  # The library raises nothing narrower.
            raise BenchError(f"cannot load {tokenizer}: {error}") from None
    run = SchemasRun(label=files.own_label, settings=settings)
    with measuring(run) as progress:
        for name, lines in read:
            for engine, label in engines.items():
                outcomes = run_trials(engine, lines, settings)
                tracked = progress.track(outcomes, len(lines), description=f"{name}, {engine}")
                run.trials.append(Trials(set=name, engine=label, outcomes=list(tracked)))
        run.scaling = measure_scaling()
    files.publish([run], lambda _: report(run))


def _versioned(peer: str) -> str:
    try:
        return f"{peer} {version(peer)}"
    except PackageNotFoundError:
        raise BenchError(f"{peer} is not installed: pip install {peer}, or --no-peers") from None

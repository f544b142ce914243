"""`callseal bench schemas`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from loadtest.option_groups import Results, benchmark


@benchmark
def schemas(
    results: Results,
    files: Annotated[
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
    from loadtest.schemas.command import bench_schemas
    from loadtest.schemas.trials import Settings

    settings = Settings(prefixes=prefixes, tokenizer=tokenizer, timeout=timeout)
    bench_schemas(files, limit, peers, settings, results.files())

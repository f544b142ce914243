"""`python -m k8s.canary`."""

from pathlib import Path
from typing import Annotated

from pydantic import Field
from typer import Argument, Option, Typer

from k8s.canary import rollout
from k8s.canary.gate import Gate
from k8s.canary.kubectl import Kubectl
from k8s.canary.route import Route
from loadtest.errors import BenchError, plain_errors
from loadtest.harness.options import parse_list

Deployment = Annotated[str, Argument(help="A RayService, whose Service has the same name.")]
RouteName = Annotated[str, Option(help="The HTTPRoute.")]
Namespace = Annotated[str, Option("--namespace", "-n")]
Context = Annotated[str | None, Option(help="Default: kubectl's current one.")]
Wait = Annotated[
    float, Option(min=0, help="Seconds to wait for the RayService, and for the gateway.")
]

_PERCENT = Annotated[int, Field(ge=1, le=100)]

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.command()
def promote(
    new: Deployment,
    baseline: Annotated[
        Path, Option(exists=True, dir_okay=False, help="From `callseal bench accuracy --save`.")
    ],
    url: Annotated[str, Option(help="Reaches the new deployment alone, not through the route.")],
    compare_flags: Annotated[
        list[str] | None, Argument(help="After `--`: flags for `callseal bench compare`.")
    ] = None,
    steps: Annotated[str, Option(help="Its percentages of the traffic.")] = "5,25,50,100",
    hold: Annotated[float, Option(min=0, max=86400, help="Seconds from a step to its gate.")] = 300,
    route: RouteName = "callseal",
    namespace: Namespace = "callseal",
    context: Context = None,
    wait: Wait = 120,
) -> None:
    """Move the traffic in gated steps. Exits with 0 if promoted, 3 if worse, and otherwise 1."""
    with plain_errors():
        percents = parse_list("--steps", steps, _PERCENT)
        if percents != sorted(percents) or percents[-1] != 100:
            raise BenchError(f"--steps {steps!r}: they must rise to 100, as in 5,25,50,100")
        gate = Gate(baseline, url, compare_flags or ())
        rollout.promote(Route(Kubectl(namespace, context, wait), route), new, gate, percents, hold)


@app.command()
def rollback(
    old: Deployment,
    route: RouteName = "callseal",
    namespace: Namespace = "callseal",
    context: Context = None,
    wait: Wait = 120,
) -> None:
    """Give one deployment all the traffic at once, with no gate."""
    with plain_errors():
        rollout.roll_back(Route(Kubectl(namespace, context, wait), route), old)


app(prog_name="python -m k8s.canary")

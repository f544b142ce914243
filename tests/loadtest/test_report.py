import io

import pytest
from rich.console import Console

from loadtest.harness.report import UNKNOWN, Report, Table


@pytest.mark.parametrize(
    ("encoding", "row", "warning"),
    [("ascii", "Malm\\xf6 - 1.10x", "\\u6771"), ("utf-8", "Malmö – 1.10× ", "東")],
)
def test_a_report_prints_in_the_terminals_encoding(encoding, row, warning):
    table = Table("Köln", ["é", "b", "c"], [["Malmö", UNKNOWN, "1.10×"]])
    terminal = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    Report("", [], [table], list, ["東"]).print(Console(file=terminal))
    terminal.seek(0)
    words = " ".join(terminal.read().replace("|", " ").split())
    assert row in words
    assert f"warning: {warning}" in words

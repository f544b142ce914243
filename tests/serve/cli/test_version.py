import subprocess
import sys
import tomllib
from pathlib import Path


def test_it_names_both_versions_and_imports_no_engine():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    pinned = project["optional-dependencies"]["cpu"][-1].partition("==")[2]
    program = (
        "import sys; sys.modules |= dict.fromkeys(['torch', 'vllm', 'ray']); "
        "from serve.cli.main import main; main()"
    )
    shown = subprocess.check_output([sys.executable, "-c", program, "--version"], text=True)
    assert shown.startswith(f"Callseal {project['version']}, vLLM {pinned}")

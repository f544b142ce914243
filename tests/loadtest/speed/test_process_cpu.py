import subprocess
import sys

from loadtest.speed.process_cpu import cpu_by_role

BUSY = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\ninput()"


def test_a_process_is_counted_under_the_role_in_its_title(monkeypatch):
    monkeypatch.setattr("loadtest.speed.process_cpu._ROLES", {"a-title-of-this-test": "proxy"})
    command = [sys.executable, "-c", BUSY, "a-title-of-this-test"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as busy:
        busy.stdout.readline()
        used = cpu_by_role()
        busy.communicate(b"\n")
    assert used.keys() == {"proxy"}
    assert used["proxy"] >= 280

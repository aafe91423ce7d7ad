import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "long_context.py"


def test_a_sequence_beyond_one_workers_memory_goes_round_a_ring():
    command = [sys.executable, EXAMPLE, "--length", "4096"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert "collectives {'ring'" in done.stdout
    assert "matches NumPy" in done.stdout

"""Runs clang-tidy once on each of the project's C and C++ files that a build folder compiles."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def commands(build: Path) -> dict[str, dict[str, str]]:
    """By file. clang cannot read nvcc's flags, so kernels count only as the emulation compiles them."""
    entries = json.loads((build / "compile_commands.json").read_text())
    return {
        entry["file"]: entry
        for entry in entries
        if build not in Path(entry["file"]).parents and "nvcc" not in entry["command"].split()[0]
    }


def complaints(database: str, file: str) -> str:
    command = ["clang-tidy", "--quiet", "-p", database, "--extra-arg=-Wno-unknown-warning-option", file]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout + result.stderr if result.returncode else ""


def main(build: Path, only: list[str]) -> str:
    chosen = {
        file: entry for file, entry in commands(build).items() if not only or any(p in file for p in only)
    }
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(chosen.values())))
        return "".join(pool.map(lambda file: complaints(database, file), chosen))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]) or None)

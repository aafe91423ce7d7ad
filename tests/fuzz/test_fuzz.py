"""Gives each parser seeded mutations of sound inputs; or, in its build, libFuzzer for PLAIT_FUZZ_SECONDS."""

import os
import random
import subprocess
from pathlib import Path

import pytest
from seeds import SUBJECTS, framed

MUTATIONS = int(3000 * float(os.environ.get("PLAIT_TEST_EFFORT", "1")))
WORDS = [b"\0", b"\1", b"\x7f", b"\xff", b"9", b"-", b"[", b'"', b"\xff" * 9 + b"\1", b"4294967296"]


def mutate(rng, seed):
    data = bytearray(seed)
    for _ in range(rng.choice([1, 1, 2, 4])):
        place, word = (
            rng.randrange(len(data)),
            rng.choice([*WORDS, rng.randbytes(1), bytes([rng.randrange(16)])]),
        )
        data[place : place + rng.choice([len(word)] * 8 + [0, 5])] = word
    return bytes(data)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_no_input_breaks_it(subject, tmp_path):
    name, make_seeds = SUBJECTS[subject]
    target, seeds = Path(os.environ["PLAIT_BUILD"], f"tests/fuzz/fuzz_{name}"), make_seeds()
    options = {"cwd": tmp_path, "capture_output": True, "env": {**os.environ, "PLAIT_LOG": "error"}}
    if "fuzzer" in os.environ.get("PLAIT_SANITIZE", ""):
        corpus = target.parent / subject
        corpus.mkdir(exist_ok=True)
        for number, seed in enumerate(seeds):
            (corpus / f"seed{number}").write_bytes(seed)
        flags = [
            f"-max_total_time={os.environ.get('PLAIT_FUZZ_SECONDS', '600')}",
            "-max_len=4096",
            "-timeout=20",
        ]
        result = subprocess.run(
            [target, corpus, *flags, f"-artifact_prefix={corpus}-"], check=False, **options
        )
        print(subject, *result.stderr.decode(errors="replace").splitlines()[-2:], sep="\n")
    else:
        rng = random.Random(subject)
        inputs = [*seeds, *(mutate(rng, rng.choice(seeds)) for _ in range(MUTATIONS))]
        result = subprocess.run([target], input=framed(*inputs), timeout=600, check=False, **options)
        assert result.returncode or int(result.stdout) == len(inputs)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-6000:]

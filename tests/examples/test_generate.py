"""examples/generate.py on real checkpoints, against transformers in f32."""

import functools
import importlib
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

pytestmark = pytest.mark.slow

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
PROMPT = "The capital of France is"
NEW_TOKENS = 64
# From Abraham Lincoln's second inaugural address (1865), which is in the public domain.
PASSAGE = (
    "At this second appearing to take the oath of the Presidential office there is less occasion for an "
    "extended address than there was at the first. Then a statement somewhat in detail of a course to be "
    "pursued seemed fitting and proper. Now, at the expiration of four years, during which public "
    "declarations have been constantly called forth on every point and phase of the great contest which "
    "still absorbs the attention and engrosses the energies of the nation, little that is new could be "
    "presented. The progress of our arms, upon which all else chiefly depends, is as well known to the "
    "public as to myself, and it is, I trust, reasonably satisfactory and encouraging to all. With high hope "
    "for the future, no prediction in regard to it is ventured. On the occasion corresponding to this four "
    "years ago all thoughts were anxiously directed to an impending civil war. All dreaded it, all sought to "
    "avert it. While the inaugural address was being delivered from this place, devoted altogether to saving "
    "the Union without war, insurgent agents were in the city seeking to destroy it without war, seeking to "
    "dissolve the Union and divide effects by negotiation. Both parties deprecated war, but one of them "
    "would make war rather than let the nation survive, and the other would accept war rather than let it "
    "perish, and the war came."
)


@pytest.fixture(scope="module")
def example():
    return importlib.import_module("examples.generate")


@pytest.fixture(scope="module", params=MODELS, ids=["smollm2", "gpt2"])
def reference(request, example):
    import torch
    import transformers

    torch.set_num_threads(1)
    folder = example.find_checkpoint(request.param)
    tokenizer = example.Tokenizer.from_file(str(folder / "tokenizer.json"))
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt, passage = tokenizer.encode(PROMPT).ids, tokenizer.encode(PASSAGE).ids
    continuation, cache, unseen = [], None, prompt
    with torch.no_grad():
        logits = model(torch.tensor([passage])).logits[0].numpy()
        for _ in range(NEW_TOKENS):
            step = model(torch.tensor([unseen]), cache=cache)
            cache, unseen = step.cache, [int(step.logits[0, -1].argmax())]
            continuation += unseen
    return SimpleNamespace(
        folder=folder,
        size=(folder / "model.safetensors").stat().st_size,
        tokenizer=tokenizer,
        prompt=prompt,
        passage=passage,
        logits=logits,
        continuation=continuation,
    )


def all_logits(model, tokens):
    function = model.cluster.prepare(lambda *arguments: model.logits(model.hidden_states(*arguments)))
    job = function.submit(np.array(tokens), np.arange(len(tokens)))
    logits = job.result()
    model.forget()
    return logits, job.report()


def perplexity(logits, tokens):
    logits = logits[:-1].astype(np.float64)
    chosen = logits[np.arange(len(logits)), tokens[1:]]
    return float(np.exp(np.mean(np.logaddexp.reduce(logits, axis=1) - chosen)))


@pytest.mark.parametrize(("workers", "share"), [(1, 1.5), (2, 0.8), (3, 0.55)])
def test_logits_and_greedy_tokens_match(example, reference, private_cluster, workers, share):
    """A worker may hold that share of the checkpoint, so all of them are needed."""
    model = example.load_model(private_cluster(workers, memory=int(share * reference.size)), reference.folder)
    logits, report = all_logits(model, reference.passage[:32])
    expected = reference.logits[:32]
    error = np.linalg.norm(logits - expected) / np.linalg.norm(expected)
    print(f"error of the logits: {error:.1e}")
    assert error < 1e-4
    assert report["workers"] == workers
    assert list(model.generate(reference.prompt, NEW_TOKENS)) == reference.continuation


def test_a_killed_worker_changes_nothing_in_the_text(example, reference, private_cluster, capsys):
    cluster = private_cluster(2)
    tokens = []
    for token in example.load_model(cluster, reference.folder).generate(reference.prompt, NEW_TOKENS):
        tokens.append(token)
        if len(tokens) == NEW_TOKENS // 2:
            os.kill(cluster.status()["workers"][1]["pid"], signal.SIGKILL)
    assert "filling the cache again" in capsys.readouterr().err
    assert tokens == reference.continuation


def test_quantized_weights_keep_the_perplexity(example, reference, pair):
    load = functools.partial(example.load_model, pair, reference.folder)
    found = {
        scheme: perplexity(all_logits(load(scheme), reference.passage)[0], reference.passage)
        for scheme in (None, "int8", "int4")
    }
    print(f"perplexity: {found}")
    assert found[None] == pytest.approx(perplexity(reference.logits, reference.passage), rel=1e-3)
    assert found["int8"] == pytest.approx(found[None], rel=0.01)
    assert found["int4"] < 2 * found[None]


def test_the_script_streams_the_text(example, reference):
    command = [sys.executable, example.__file__, PROMPT, "--model", reference.folder, "--tokens", "8"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout == reference.tokenizer.decode(reference.prompt + reference.continuation[:8]) + "\n"

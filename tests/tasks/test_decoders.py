"""Decoders as part of a build, from Python, and from the command line."""

import json
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from decoders import SMALL, save_decoder
from tokenizers import Tokenizer

import kernwright
from kernwright.networks.comparison import difference
from kernwright.networks.huggingface.checkpoint import Checkpoint
from kernwright.networks.huggingface.reference import Reference
from kernwright.runners import toolchain
from kernwright.runners.hexagon import qemu
from kernwright.runners.hexagon.compiler import shipped_flags
from kernwright.runners.network import Network
from kernwright.tasks.cli import main
from projects import Project

TARGET, CONTEXT = "ascend910b", 40
WINDOWED = {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}
MODEL = {"model_type": "qwen3", "head_dim": 32, "attention_bias": True, "tie_word_embeddings": True, **WINDOWED}


def save_tokenizer(folder):
    words = {f"w{number}": number for number in range(SMALL["vocab_size"])}
    model = {"type": "WordLevel", "vocab": words, "unk_token": "w0"}
    text = json.dumps({"version": "1.0", "model": model, "pre_tokenizer": {"type": "Whitespace"}})
    Tokenizer.from_str(text).save(str(folder / "tokenizer.json"))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("decoder") / "project", [])
    save_tokenizer(save_decoder(project.root / "model", shards=2, **MODEL))
    np.savez(project.root / "text.npz", input_ids=np.arange(7, 140, 11))
    entry = {"name": "net", "model": "model", "context": CONTEXT, "weights": "int8", "samples": ["text.npz"]}
    manifest = {"defaults": {"targets": [TARGET], "dims": {"n": 1}}, "networks": [entry]}
    (project.root / "kernels.yaml").write_text(yaml.safe_dump(manifest))
    project.doit("verify", "bundle", "export", "report")
    return project


def test_a_decoder_serves_prompts_and_tokens_and_can_go_back(project, capsys):
    folder, ids = project.folder(TARGET, "net"), np.random.default_rng(1).integers(0, 150, CONTEXT)
    decoder, want = kernwright.load(folder), Reference(Checkpoint(project.root / "model"), "int8").logits(ids)
    for start, end in ((0, 1), (1, 30), (27, CONTEXT)):
        run = decoder.run(input_ids=ids[start:end], position=start)
        assert run.findings == [] and difference(run.outputs["logits"], want[end - 1], "float32").error < 0.01
    for given, position, message in (
        ([1], CONTEXT, "pass the context"),
        ([150], 0, "tokens 0 to 149"),
        ([], 0, "one or more"),
    ):
        with pytest.raises(ValueError, match=message):
            decoder.run(input_ids=given, position=position)
    with pytest.raises(ValueError, match="the cache holds 0 tokens"):
        kernwright.load(folder).run(input_ids=[1], position=3)

    cache = decoder._cache.data.copy()  # The C refuses too, before its first call.
    refused = Network._run(decoder, {"input_ids": np.ones(2, np.int32), "position": CONTEXT - 1}, "net_run")
    assert refused.calls == [] and "status -3" in refused.findings[0].message
    assert np.array_equal(decoder._cache.data, cache)

    prompt = " ".join(f"w{token}" for token in ids[:5])
    assert main(["run", str(folder), "--prompt", prompt, "--tokens", "2"]) == 0
    printed = capsys.readouterr()
    assert printed.out.startswith(f"{prompt} w{want[4].argmax()} w") and "tokens a second" in printed.err

    details = project.result(TARGET, "net")["details"]
    assert 0 < details["rounding"]["error"] < 0.03 and len(details["calls"]) == 2 + 2 * 9 + 1
    assert (project.build / "bundle" / TARGET / "net.weights").exists()
    assert np.fromfile(project.build / "export" / TARGET / "net/input_ids.bin", np.int32).size == 13


def test_new_weights_regenerate_no_kernel_and_a_wrong_call_is_named(project, tmp_path):
    copy = Project(tmp_path / "project", [])
    shutil.copytree(project.root, copy.root, dirs_exist_ok=True)
    config = copy.root / "model/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"rope_theta": 50}))
    assert copy.steps() == {f"generate:{TARGET}:net", f"verify:{TARGET}:net"}
    folder = copy.folder(TARGET, "net")
    shutil.copy(project.folder(TARGET, "net") / "net.weights", folder)
    test = runpy.run_path(str(folder / f"test_net_{TARGET}.py"))
    with pytest.raises(AssertionError, match=r"The first to depart from numpy is the node layers\.0\.queries"):
        test["test_net"]()


def test_a_plain_c_program_that_links_only_the_bundle_continues_a_prompt_on_hexagon(tmp_path):
    project, target = Project(tmp_path / "project", []), "hexagon-v73"
    save_decoder(project.root / "model", **MODEL)
    entry = {"name": "smollm", "model": "model", "context": 15, "weights": "int4", "targets": [target]}
    (project.root / "kernels.yaml").write_text(yaml.safe_dump({"networks": [entry]}))
    assert "warning" not in project.doit("bundle")
    assert "No device has confirmed" in project.result(target, "smollm")["details"]["notes"][0]
    bundle, source = project.build / "bundle" / target, Path(__file__).parents[2] / "examples/continue_prompt.c"
    for command in (
        [*toolchain.bundled_clang(), *shipped_flags(target), "-Werror", "-I", bundle / "include", "-c", source],
        [toolchain.zig(), "ld.lld", "continue_prompt.o", bundle / "libkernels-qemu.a", "-o", "app"],
    ):
        subprocess.run(command, cwd=project.root, check=True)

    def run(prompt):
        given = (bundle / "smollm.weights").read_bytes() + np.int32(prompt).tobytes()
        done = subprocess.run([*qemu.command(), project.root / "app"], input=given, capture_output=True)
        return done.returncode, np.frombuffer(done.stdout, np.int32).tolist()

    status, made = run(prompt := [3, 141, 59, 26, 53, 58])
    logits = Reference(Checkpoint(project.root / "model"), "int4").logits(np.array(prompt + made))[len(prompt) - 1 : -1]
    assert status == 0 and len(made) == 8 and len(set(made)) > 1
    assert (logits.max(1) - logits[range(8), made] < 0.1 * logits.std()).all()  # A near tie may go either way.
    status, made = run(range(14))
    assert (status, len(made)) == (3, 2)  # The context ends.

"""Hugging Face folders are read as transformers reads them, or refused by name."""

import json
import re

import numpy as np
import pytest
from decoders import SMALL, save_decoder

from kernwright.networks.front_ends import compile_model
from kernwright.networks.graph import ModelError
from kernwright.networks.huggingface.checkpoint import Checkpoint
from kernwright.networks.huggingface.config import read_config
from kernwright.networks.huggingface.reference import Reference
from kernwright.networks.huggingface.rounding import rounded
from kernwright.operators.spec.network import NetworkEntry

STRETCH = {"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64}


def config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(SMALL | changes))
    return read_config(folder)


def test_old_and_new_spellings_of_rope_agree(tmp_path):
    old = config(tmp_path, rope_theta=500, rope_scaling={"type": "llama3", **STRETCH})
    assert old == config(tmp_path, rope_parameters={"rope_type": "llama3", "rope_theta": 500.0, **STRETCH})
    plain = config(tmp_path, rope_theta=500, rope_scaling=None).rates
    assert plain[[0, 4]] == pytest.approx([1, 500**-0.5])
    assert (old.rates / plain)[[0, -1]] == pytest.approx([1, 1 / 8])
    assert config(tmp_path, rope_theta=500, rope_scaling={"rope_type": "linear", "factor": 2}).rates[0] == 0.5


@pytest.mark.parametrize(
    ("changes", "windows"),
    [
        ({"model_type": "mistral"}, (4096, 4096)),
        ({"model_type": "mistral", "sliding_window": None}, (0, 0)),
        ({"model_type": "qwen2", "sliding_window": 9}, (0, 0)),
        ({"model_type": "qwen2", "sliding_window": 9, "use_sliding_window": True, "max_window_layers": 1}, (0, 9)),
        (
            {"model_type": "qwen3", "use_sliding_window": True, "layer_types": ["sliding_attention", "full_attention"]},
            (4096, 0),
        ),
    ],
)
def test_which_layers_have_a_window(tmp_path, changes, windows):
    assert config(tmp_path, **changes).windows == windows


def test_keys_that_change_no_arithmetic_are_passed_over(tmp_path):
    others = {"attention_dropout": 0.1, "pretraining_tp": 1, "is_llama_config": True, "rope_interleaved": False}
    others |= {"torch_dtype": "bfloat16", "_attn_implementation_autoset": True, "architectures": ["LlamaForCausalLM"]}
    assert config(tmp_path, **others, partial_rotary_factor=1.0) == config(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gemma2"}, 'model_type "gemma2"'),
        ({"hidden_act": "gelu"}, 'hidden_act to "gelu"'),
        ({"attn_logit_softcapping": 50}, "sets attn_logit_softcapping to 50"),
        ({"partial_rotary_factor": 0.5}, "sets partial_rotary_factor to 0.5"),
        ({"quantization_config": {"bits": 4}}, "sets quantization_config"),
        ({"sliding_window": 8}, "sets sliding_window to 8"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, 'rope_type "yarn" in rope_scaling'),
        ({"rope_parameters": {"rope_type": "linear"}}, "needs a positive number for factor"),
        ({"rope_parameters": {"mscale": 2}}, "sets mscale in rope_parameters"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "ForCausalLM"),
        ({"hidden_size": "64"}, '"64" for hidden_size'),
        ({"num_key_value_heads": 3}, "4 heads and 3 num_key_value_heads"),
    ],
)
def test_a_config_that_means_another_model_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(ModelError, match=re.escape(message)):
        config(tmp_path, **changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 3}, "calls for model.layers.2.self_attn.q_proj.weight, which the weights lack"),
        ({"num_hidden_layers": 1}, "for which config.json has no use"),
        ({"intermediate_size": 32}, "gate_proj.weight is [96, 64], and should be [32, 64]"),
    ],
)
def test_weights_that_do_not_match_their_config_are_refused(tmp_path, changes, message):
    config(folder := save_decoder(tmp_path / "m"), **changes)
    with pytest.raises(ModelError, match=re.escape(message)):
        Checkpoint(folder)


def test_shards_read_as_one_file_does_and_a_damaged_one_is_named(tmp_path):
    whole, sharded = (save_decoder(tmp_path / f"m{shards}", shards) for shards in (1, 3))
    logits = [Reference(Checkpoint(folder), None).logits(np.arange(5)) for folder in (whole, sharded)]
    assert np.array_equal(*logits) and len(Checkpoint(sharded).files) == 5
    shard = sharded / "model-00002-of-00003.safetensors"
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(ModelError, match=f"cannot read .*{shard.name}"):
        Checkpoint(sharded)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "m", "dims": {"n": 1}}, "`dims` is for ONNX models"),
        ({"model": "m/model.safetensors"}, "give the folder that holds model.safetensors"),
        ({"model": "m.onnx", "weights": "int4"}, "`weights` is for Hugging Face folders"),
        ({"model": "."}, "has no config.json"),
        ({"model": "m", "weights": "bfloat16"}, "a decoder with `weights: bfloat16`"),
    ],
)
def test_an_entry_that_does_not_suit_its_model_is_refused(tmp_path, keys, message):
    save_decoder(tmp_path / "m")
    with pytest.raises(ModelError, match=re.escape(message)):
        compile_model(NetworkEntry("net", "ascend910", **keys), tmp_path)


@pytest.mark.parametrize(
    ("target", "keys", "message"),
    [
        ("hexagon-v66", {}, "v66 has no vector float"),
        ("hexagon-v73", {"weights": "bfloat16"}, "a decoder with `weights: bfloat16`"),
        ("hexagon-v73", {"context": 2**20}, "with 32-bit addresses they must stay under 2 GiB"),
    ],
)
def test_a_decoder_that_hexagon_cannot_hold_is_refused(tmp_path, target, keys, message):
    save_decoder(tmp_path / "m", num_hidden_layers=17)
    with pytest.raises(ModelError, match=re.escape(message)):
        compile_model(NetworkEntry("net", target, "m", **keys), tmp_path)


@pytest.mark.parametrize("bits", [4, 8])
def test_no_block_is_rounded_worse_than_llama_cpp_rounds_it(bits):
    rng, half = np.random.default_rng(0), 2 ** (bits - 1)
    blocks = (rng.standard_t(3, (3000, 32)) * 10 ** rng.uniform(-2, 1, (3000, 1))).astype(np.float32)
    blocks[0] = 0
    peaks = blocks[np.arange(len(blocks)), abs(blocks).argmax(1)][:, None]
    step = np.where(peaks, peaks / -half if bits == 4 else abs(peaks) / (half - 1), 1)
    theirs = np.rint(blocks / step).clip(-half, half - 1) * step.astype(np.float16)
    ours = rounded("w", blocks.reshape(-1, 96), f"int{bits}").widened().reshape(-1, 32)
    errors = [np.square(values - blocks.astype(float)).sum(1) for values in (ours, theirs)]
    assert (errors[0] <= errors[1] * (1 + 1e-4)).all() and errors[0].sum() < errors[1].sum()


def test_rounding_takes_a_ragged_block_and_refuses_what_overflows():
    row = np.linspace(-1, 1, 40, dtype=np.float32)[None]
    assert abs(rounded("w", row, "int8").widened() - row).max() < 0.005
    with pytest.raises(ModelError, match="w has values that are not finite, or are too large"):
        rounded("w", row * 1e6, "float16")

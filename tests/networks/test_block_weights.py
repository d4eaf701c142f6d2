"""MatMulNBits and dynamically quantised products keep their integers, and multiply floats."""

import numpy as np
import pytest
from onnx import numpy_helper

from kernwright.networks.graph import ModelError

RNG = np.random.default_rng(3)


def nbits(importer, bits, zeros=None, k=80, scale=0.05, after="y = Identity(p)", groups=""):
    blocks = -(-k // 32)
    constants = {
        "w": RNG.integers(0, 256, (24, blocks, 4 * bits), np.uint8),
        "scales": RNG.normal(0, scale, 24 * blocks) / 2**bits,
        "bias": RNG.normal(0, scale, 24),
        "gain": RNG.normal(0, 1, 24),
        "order": np.arange(k, dtype=np.int32) // 32,
    }
    if zeros == "packed":
        constants["zeros"] = RNG.integers(0, 256, (24, -(-blocks * bits // 8)), np.uint8)
    elif zeros:
        constants["zeros"] = RNG.integers(0, 15, (24, blocks)) + {"whole": 0.0, "fractional": 0.3}[zeros]
    inputs = f"""x, w, scales, {"zeros" if zeros else '""'}, {groups or '""'}, bias"""
    text = f"p = com.microsoft.MatMulNBits<K={k}, N=24, bits={bits}, block_size=32>({inputs}) {after}"
    return importer.model(f"float[2, 3, {k}] x", text, **constants)


def products(network):
    return [entry for entry, _ in network.calls if entry.op == "matmul"]


@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, None), (4, "packed"), (4, "whole"), (8, None), (8, "packed"), (2, None)]
)
def test_the_integers_are_kept(importer, bits, zeros):
    (entry,) = products(importer.right(nbits(importer, bits, zeros, after="y = Mul(p, gain)")))
    assert entry["b"].dtype == ("int8" if bits == 8 else "int4")
    assert ("bias" in entry, "b_zero_points" in entry) == (True, bool(zeros))


@pytest.mark.parametrize(
    ("model", "keys"), [({}, {"precision": "float32"}), ({"zeros": "fractional"}, {}), ({"scale": 1e-6}, {})]
)
def test_what_float16_cannot_hold_is_multiplied_as_floats(importer, model, keys):
    (entry,) = products(importer.right(nbits(importer, 4, **model), **keys))
    assert "b_scales" not in entry


@pytest.mark.parametrize("model", [{"zeros": "fractional"}, {"scale": 1e-6}])
def test_hexagon_keeps_the_integers_with_scales_of_float32(importer, model):
    (entry,) = products(importer.right(nbits(importer, 4, **model), "hexagon-v68"))
    assert (entry["b"].dtype, entry["b_scales"].dtype) == ("int4", "float32")


def test_the_tolerance_on_hexagon_follows_what_rounding_the_rows_does(importer):
    def tolerance(outlier, target):
        x = RNG.normal(0, 1, (2, 3, 80)).astype(np.float32)
        x[..., ::32] = outlier
        compiled = importer.compiled(model, target, {"x": x})
        return compiled.plan(dict.fromkeys((it.name for it in compiled.kernels), 0)).tolerance

    model = nbits(importer, 8)
    weights = next(it for it in model.graph.initializer if it.name == "w")
    values = numpy_helper.to_array(weights).copy()
    values[..., 0] = 128  # The outliers meet weights of 0, so they only coarsen their groups.
    weights.CopyFrom(numpy_helper.from_array(values, "w"))
    assert (tolerance(100, "ascend910b"), tolerance(1, "hexagon-v73")) == (0.01, 0.02)
    assert 0.2 < tolerance(100, "hexagon-v73") < 0.6


def test_reordered_groups_are_refused(importer):
    with pytest.raises(ModelError, match="with no g_idx"):
        importer.compiled(nbits(importer, 4, groups="order"))


@pytest.mark.parametrize(("dtype", "shape"), [(np.int8, (24,)), (np.uint8, ())])
def test_a_dynamically_quantised_model_keeps_its_weights_and_its_table(importer, dtype, shape):
    text = """rows = Gather(table, ids)  x = DequantizeLinear(rows, step, middle)
        q, unit, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, w, zero, w_zero)  wide = Cast<to=1>(sums)
        both = Mul(unit, w_scale)  y = Mul(wide, both)"""
    centre = 100 * (dtype == np.uint8)
    model = importer.model(
        "int64[5] ids",
        text,
        opset=11,
        table=RNG.integers(0, 256, (2, 70), np.uint8),
        step=0.01,
        middle=np.uint8(128),
        w=(RNG.integers(-60, 60, (70, 24)) + centre).astype(dtype),
        w_zero=np.full(shape, centre, dtype),
        w_scale=RNG.uniform(0.01, 0.02, shape),
    )
    network = importer.right(model, error=0.01)
    assert [entry.op for entry, _ in network.calls] == ["gather", "convert", "matmul"]
    assert (network.calls[0][0]["params"].dtype, products(network)[0]["b"].dtype) == ("uint8", "int8")

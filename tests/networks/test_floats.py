"""Float models: what each pattern becomes, and that the calls compute what onnxruntime does."""

import numpy as np
import onnx
import pytest

from kernwright.networks.onnx import files, runtime

IMAGE, ROWS = "float[1,6,9,8] x", "float[2,5,12] x"
NORM = {"g": (4,), "b": (4,), "m": (4,), "v": [0.5, 1.0, 2.0, 3.0]}
CONV = {"w": (4, 6, 3, 3), "c": (4,)}
SPELT_NORM = """
    mean = ReduceMean <axes=[-1]> (x)  d = Sub(x, mean)  sq = Pow(d, two)  var = ReduceMean <axes=[-1]> (sq)
    e = Add(var, eps)  s = Sqrt(e)  n = Div(d, s)
"""
NORM_CONSTANTS = {"opset": 13, "two": 2.0, "eps": 0.25, "g": (12,), "b": (12,)}
ERF = "d = Div(x, root)  e = Erf(d)  p = Add(e, one)"
GELU = {"root": 2**0.5, "one": 1.0, "half": 0.5}


def ops(network):
    return " ".join(entry.op for entry, _ in network.calls)


def case(inputs, body, expected, **constants):
    return pytest.param(inputs, body, constants, expected, id=" ".join(body.split())[-70:])


# fmt: off
CASES = [
    case(IMAGE, "t = Conv <pads=[1,0,2,1], strides=[2,1]> (x, w, c)  n = BatchNormalization(t, g, b, m, v) y = Relu(n)",
         "copy conv2d copy", **CONV, **NORM),
    case(IMAGE, "t = Conv <dilations=[2,1]> (x, w)  u = Mul(k, t)  v = Sub(u, k)  i = Identity(v)  y = LeakyRelu(i)",
         "copy conv2d copy", **CONV, k=(4, 1, 1)),
    case(IMAGE, "t = Conv(x, w)  y = Add(t, k)", "copy conv2d elementwise copy", **CONV, k=(6,)),
    case(IMAGE, 'y = Conv <auto_pad="SAME_LOWER", strides=[2,2], group=2> (x, w)', "copy conv2d copy", w=(4, 3, 2, 3)),
    case(IMAGE, "p = Pad(x, sides)  y = Conv(p, w)", "copy conv2d copy", **CONV, sides=[0, 0, 1, 2, 0, 0, 0, 1]),
    case(ROWS, "y = Conv <pads=[2,0], strides=[3]> (x, w)", "copy conv2d copy", w=(4, 5, 3)),
    case(IMAGE, "t = Conv <pads=[1,1,1,1]> (x, w)  s = Sum(t, x)  r = Relu(s)  y = MaxPool <kernel_shape=[2,2]> (r)",
         "copy conv2d pool2d copy", w=(6, 6, 3, 3)),
    case(IMAGE, "t = Conv(x, w)  r = Relu(t)  y = Add(r, t)", "copy conv2d copy", **CONV),
    case(IMAGE, "t = Conv(x, w)  p = GlobalAveragePool(t)  f = Flatten(p)  y = Gemm <transB=1> (f, fc)",
         "copy conv2d pool2d matmul", w=(16, 6, 1, 1), fc=(3, 16)),
    case(IMAGE, "t = Conv(x, w)  r = Reshape(t, s)  y = GlobalMaxPool(r)", "copy conv2d copy copy pool2d copy",
         **CONV, s=[1, 2, 14, 6]),
    case("float[2,4,3] x", "y = BatchNormalization(x, g, b, m, v)", "elementwise", **NORM),
    case(IMAGE, "y = MaxPool <kernel_shape=[3,3], strides=[2,2], ceil_mode=1> (x)", "copy pool2d copy"),
    case(IMAGE, "y = AveragePool <kernel_shape=[3,2], pads=[1,1,1,0]> (x)", "copy pool2d copy"),
    case(IMAGE, "y = AveragePool <kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1> (x)",
         "copy pool2d elementwise copy"),
    case(IMAGE, "y = ReduceMean <keepdims=0> (x, axes)", "copy pool2d copy", axes=[-1, 2]),
    case(ROWS, "t = MatMul(x, w)  u = Add(c, t)  y = Relu(u)", "matmul", w=(12, 7), c=(7,)),
    case(ROWS + ", float[12] v", "y = MatMul(x, v)", "matmul"),
    case("float[5,3] x", "y = Gemm <alpha=0.5, beta=2.0, transA=1> (x, w, c)", "matmul", w=(5, 4), c=(3, 1)),
    case("float[3,5] x, float[5,4] w, float[3,1] c", "y = Gemm <alpha=0.5, beta=2.0> (x, w, c)",
         "elementwise matmul"),
    case("float[3,5] x, float[1] c", "y = Gemm(x, w, c)", "matmul", w=(5, 4)),
    case("float[3,5] x", "y = Gemm <beta=0.0> (x, w, c)", "matmul", w=(5, 4), c=[7.0] * 4),
    case("float[3,5] x", "t = Gemm <transB=1> (x, w, c)  y = BatchNormalization(t, g, b, m, v)", "matmul",
         w=(4, 5), c=(1,), **NORM),
    case(ROWS, "t = Transpose <perm=[0,2,1]> (x)  y = MatMul(x, t)", "matmul"),
    case(ROWS, "q = Transpose <perm=[1,0,2]> (x)  k = Transpose <perm=[1,2,0]> (x)  y = MatMul(q, k)",
         "transpose transpose matmul"),
    case(ROWS, SPELT_NORM + "t = Mul(g, n)  y = Add(t, b)", "layer_norm", **NORM_CONSTANTS),
    case(ROWS, SPELT_NORM + "y = Identity(n)", "layer_norm", **NORM_CONSTANTS),
    case(ROWS, SPELT_NORM + "y = Add(n, mean)", "reduce elementwise rms_norm elementwise",
         **NORM_CONSTANTS),
    case(ROWS, "y = LayerNormalization <axis=1> (x, g)", "layer_norm", g=(5, 12)),
    case(ROWS, "y = Softmax <axis=1> (x)", "softmax"),
    case(ROWS, "y = Softmax(x)", "softmax", opset=11),
    case(IMAGE, "y = ReduceSum(x, axes)", "reduce reduce", axes=[0, 1, 3]),
    case(ROWS, "y = ReduceMin <axes=[1], keepdims=0> (x)", "reduce", opset=13),
    case("int64[2,3] x", "y = Gather <axis=-1> (table, x)", "gather", table=(4, 2)),
    case(ROWS, "y = Slice(x, from, to, axes, by)", "slice",
         **{"from": [-2, 0, 1]}, to=[-99, 99, 4], axes=[-1, 0, 1], by=[-3, 1, 1]),
    case(ROWS, "a, b, c = Split <axis=2, num_outputs=3> (x)  y = Mul(a, c)", "slice slice elementwise"),
    case("float[3,1] x", "y = Expand(x, s)", "broadcast", s=[2, 1, 4]),
    case(ROWS, "s = Shape(x)  n = Gather(s, i)  to = Concat <axis=0> (rest, n)  r = Reshape(x, to)  y = Softmax(r)",
         "softmax", i=[1], rest=[-1]),
    case(ROWS, "u = Unsqueeze(x, a)  t = Transpose <perm=[1,2,0,3]> (u)  c = Cast <to=1> (t)  y = Abs(c)",
         "elementwise", a=[0]),
    case(ROWS, "u = Unsqueeze <axes=[1]> (k)  r = ReduceSum <axes=[2]> (u)  s = Squeeze <axes=[2]> (r)  y = Add(x, s)",
         "elementwise", opset=11, k=(5, 3)),
    case(ROWS, "k = Neg(b)  m = Mul(k, k)  y = Add(x, m)", "elementwise", b=(12,)),
    case(ROWS + ", float[12] v", "s = Exp(v)  y = Mul(x, s)", "elementwise elementwise"),
    case(ROWS, "a = Abs(x)  p = Add(a, one)  l = Log(p)  s = Sqrt(p)  r = Reciprocal(s)  y = Mean(l, r, x)",
         "elementwise", one=1.0),
    case(ROWS, "y = PRelu(x, slope)", "elementwise", slope=(5, 1)),
    case(ROWS, "y = Clip <max=0.5> (x)", "elementwise", opset=9),
    *(case(ROWS, f"y = {op}(x)", "elementwise") for op in (
        "Elu <alpha=0.5>", "Erf", "Gelu", 'Gelu <approximate="tanh">', "HardSigmoid", "HardSwish", "LeakyRelu", "Mish",
        "Softplus", "Softsign", "Tanh")),
]
# fmt: on


@pytest.mark.parametrize(("inputs", "body", "constants", "expected"), CASES)
def test_the_calls_mean_what_the_nodes_do(importer, inputs, body, constants, expected):
    assert ops(importer.compare(importer.model(inputs, body, **constants))) == expected


@pytest.mark.parametrize(
    ("body", "expression"),
    [
        (ERF + "m = Mul(x, p)  y = Mul(m, half)", "gelu(a)"),
        (ERF + "h = Mul(half, x)  y = Mul(h, p)", "gelu(a)"),
        (ERF + "h = Mul(p, half)  y = Mul(h, x)", "gelu(a)"),
        (ERF + "m = Mul(x, p)  y = Mul(m, root)", "a * (erf(a / 1.4142135) + 1) * 1.4142135"),
        ("s = Sigmoid(x)  y = Mul(x, s)", "a * sigmoid(a)"),
        ("s = Sub(one, x)  n = Neg(s)  m = Mul(root, half)  d = Div(n, m)  y = Sub(x, d)", "a - -(1 - a) / 0.70710677"),
        ("y = Clip(x, half, root)", "min(max(a, 0.5), 1.4142135)"),
        ("y = Clip(x, , one)", "min(a, 1)"),
    ],
)
def test_a_chain_becomes_one_expression(importer, body, expression):
    ((entry, call),) = importer.compare(importer.model(ROWS, body.replace(")", ") "), **GELU)).calls
    assert (entry.op, call.attrs["expr"]) == ("elementwise", expression)


def test_a_long_chain_is_cut_before_its_text_explodes(importer):
    body = " ".join(f"s{i} = Tanh(x{i or ''})  x{i + 1} = Max(s{i}, x{i or ''})" for i in range(30))
    network = importer.compare(importer.model(ROWS, body, outputs="x30"))
    assert 1 < len(network.calls) < 30 and all(len(call.attrs["expr"]) <= 200 for _, call in network.calls)


def test_a_value_that_is_also_an_output_is_not_fused_away(importer):
    network = importer.compare(importer.model(IMAGE, "t = Conv(x, w)  y = Relu(t)", outputs="t, y", **CONV))
    assert ops(network) == "copy conv2d copy elementwise copy"


def test_like_layers_share_an_entry_and_keep_their_own_weights(importer):
    network = importer.compare(importer.model(ROWS, "t = MatMul(x, v)  y = MatMul(t, w)", v=(12, 12), w=(12, 12)))
    ((_, calls),) = network.kernels
    assert [call.nodes for call in calls] == [("t",), ("y",)]
    assert not np.array_equal(calls[0].constants["b"], calls[1].constants["b"])


def test_an_import_keeps_a_mask_in_float32_between_its_float16_ends(importer):
    body = "r = Relu(x)  m = Mul(r, lowest)  s = Add(x, m)  y = Softmax(s)"
    network = importer.compare(importer.model("float[1,64] x", body, lowest=-3.4e38))
    dtypes = [[tensor.dtype for tensor in entry.tensors] for entry, _ in network.calls]
    assert dtypes == [["float16", "float32"], ["float32", "float16"]]


def test_an_import_tells_the_caller_of_a_buffer_that_float16_may_not_hold(importer):
    model = importer.model("int64[4] x", "at = Cast <to=1> (x)  y = Mul(at, rate)", rate=0.3)
    assert importer.network(model).notes[0].startswith("the caller holds at in float16, although it is derived from")


def test_each_operators_kernel_agrees_with_onnxruntime_on_images(importer):
    body = """
        t = Conv <pads=[1,1,1,1]> (x, w, c)  n = BatchNormalization(t, g, b, m, v)  r = Relu(n)
        d = Conv <group=4, pads=[1,1,1,1]> (r, depthwise)  s = Add(d, r)
        p = MaxPool <kernel_shape=[2,2], strides=[2,2]> (s)  a = AveragePool <kernel_shape=[2,2]> (p)
        f = Flatten(a)  y = Gemm <transB=1> (f, fc)
    """
    model = importer.model(IMAGE, body, outputs="y, a", **CONV, **NORM, depthwise=(4, 1, 3, 3), fc=(10, 36))
    assert ops(importer.compare(model, real=True)) == "copy conv2d conv2d pool2d pool2d copy matmul"


def test_each_operators_kernel_agrees_with_onnxruntime_on_tokens(importer):
    body = """
        e = Gather(table, x)  n = LayerNormalization(e, g, b)  t = Transpose <perm=[1,0,2]> (n)
        k = Transpose <perm=[0,2,1]> (t)  s = MatMul(t, k)  p = Softmax(s)  a = Gelu(t)
        m = ReduceMax(a, last)  y = Expand(m, wider)
    """
    constants = {"table": (2, 12), "g": np.full(12, 0.5), "b": (12,), "last": [-1], "wider": [5, 4, 3]}
    network = importer.compare(importer.model("int64[4,5] x", body, outputs="y, p, n", **constants), real=True)
    assert ops(network) == "gather layer_norm transpose matmul softmax elementwise reduce broadcast"


@pytest.mark.parametrize("flipped", [0, 1])
def test_the_reference_runs_a_gemm_of_any_rank_in_the_newest_opset(importer, flipped):
    body = f"y = Gemm <alpha=0.5, beta=2.0, transA={flipped}, transB={flipped}> (x, w, c)"
    model = importer.model("float[2,5,5] x", body, opset=onnx.defs.onnx_opset_version(), w=(5, 5), c=(5,))
    onnx.save(model, importer.folder / "new.onnx")
    feeds, loaded = importer.feeds(model), files.load(importer.folder / "new.onnx")
    x, w = (it.swapaxes(-1, -2) if flipped else it for it in (feeds["x"], loaded.weights["w"]))
    assert np.allclose(runtime.run(loaded, feeds)["y"], 0.5 * x @ w + 2 * loaded.weights["c"], atol=1e-5)


def test_the_reference_takes_an_exponent_of_any_integer_dtype(importer):
    model = importer.model("float[3] x", "y = Pow(x, n)", n=np.array([1, 2, 3], np.uint32))
    onnx.save(model, importer.folder / "power.onnx")
    x = np.array([5, -3, 2], np.float32)
    assert runtime.run(files.load(importer.folder / "power.onnx"), {"x": x})["y"].tolist() == [5, 9, 8]


@pytest.mark.parametrize("domain", ["", "ai.onnx"])
def test_the_reference_keeps_a_nodes_meaning_under_either_name_of_the_domain(importer, domain):
    model = importer.model("float[2,3,4] x", "y = Softmax <axis=1> (x)")  # Before opset 13, that spans two axes.
    model.opset_import[0].domain = domain
    onnx.save(model, importer.folder / "named.onnx")
    assert np.allclose(runtime.run(files.load(importer.folder / "named.onnx"), importer.feeds(model))["y"].sum(1), 1)


@pytest.mark.parametrize(
    ("inputs", "body", "w", "expected"),
    [
        (IMAGE, "y = Conv(x, w, c)", (4, 6, 1, 1), "convert transpose matmul transpose"),
        (IMAGE, "y = Conv <strides=[4,4]> (x, w)", (4, 6, 4, 4), "convert transpose gather matmul transpose"),
        (IMAGE, "t = Conv <pads=[1,0,2,1], strides=[2,1], dilations=[1,2]> (x, w, c) y = Relu(t)", (4, 6, 3, 2), ""),
        (ROWS, 'y = Conv <auto_pad="SAME_LOWER", strides=[2]> (x, w, c)', (4, 5, 3), ""),
    ],
)
def test_a_float_convolution_on_hexagon_is_a_matmul_of_gathered_windows(importer, inputs, body, w, expected):
    network = importer.right(importer.model(inputs, body, w=w, c=(4,)), "hexagon-v68")
    assert ops(network).removesuffix(" convert") == (expected or "convert transpose pad gather matmul transpose")

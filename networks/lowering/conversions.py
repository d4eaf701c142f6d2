"""Lower the casts and quantisers that no kernel has absorbed. An import leaves them to the caller."""

from kernwright.networks.calls import Call, Lowering
from kernwright.networks.graph import Node, Unsupported, shortest_float32
from kernwright.networks.passes.quantisation import meaning_of


def cast(lowering: Lowering, node: Node) -> list[Call]:
    x, out = lowering.operand(node.inputs[0]), lowering.value(node.output)
    if lowering.options.is_import:
        raise Unsupported(f"the caller converts {x.dtype} to {out.dtype}")
    call = lowering.call("convert", node, {"x": x})
    text = {"bool": "x != 0", "int32": "int(x)", "int64": "int(x)"}.get(out.dtype, "float(x)")
    spelt = lowering.call("elementwise", node, {"x": x}, expr=text)
    return [spelt if not lowering.accepts(call) and lowering.accepts(spelt) else call]


def quantiser(lowering: Lowering, node: Node) -> list[Call]:
    """Lower a QuantizeLinear or a DequantizeLinear."""
    if lowering.options.is_import and node.op == "QuantizeLinear":
        raise Unsupported("no 8-bit kernel makes its input; the caller quantises it")
    if lowering.options.is_import:
        raise Unsupported("its result is needed in floats; the caller dequantises it")
    meaning = meaning_of(lowering.graph, node, node.inputs[0])
    if meaning.scale.ndim:
        raise Unsupported("it has a scale for each channel, which only constant weights may")
    attrs = {"scale": shortest_float32(meaning.scale), "zero_point": int(meaning.zero)}
    return [lowering.call("convert", node, {"x": lowering.operand(node.inputs[0])}, **attrs)]

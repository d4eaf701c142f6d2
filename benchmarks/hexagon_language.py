"""A language model on Hexagon v73: its kernels against llama.cpp's and XNNPACK's, and a token of SmolLM2-135M.

The peers' packets were measured once, and this script only repeats them. It fails if a target is missed. SmolLM2 is
downloaded from huggingface.co (270 MB). With the argument `kernels`, it is left out.
"""

import json
import resource
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import figures
from hexagon import OTHERS, Work, run
from language_models import smollm

import kernwright
from kernwright.runners.hexagon import qemu
from kernwright.targets.hexagon_timing import TIMING
from networks import doit, write_manifest

TARGET, CONTEXT = "hexagon-v73", 512
MOST_PACKETS, MOST_SECONDS, MOST_OVER_STREAMING = 2_800_000, 20, 1.3


def in_blocks(m: int, dtype: str, size: int = 4096) -> Work:
    shapes = {"a": [m, size], "b": [size, size], "b_scales": [size // 32, size]}
    label = f"{'GEMV' if m == 1 else f'GEMM of {m} rows by'} {size} x {size}, {dtype}, with the input's quantising"
    return Work(label, "matmul", shapes, {"a": "float32", "b": dtype, "b_scales": "float16"}, {"block_size": 32})


def attention(queries: int, keys: int) -> Work:
    shapes = {"q": [1, 9, queries, 64], "k": [1, 3, keys, 64], "v": [1, 3, keys, 64]}
    label = f"causal attention, {queries} x {keys}, 9 on 3 heads of 64"
    return Work(label, "attention", shapes, "float16", {"causal": True, "past": keys - queries})


ROPE = {"x": [1, 32, 1, 128], "cos": [4096, 64], "sin": [4096, 64], "positions": [1]}
# Each with its peer, the peer's packets and our target.
COMPARED = [
    (in_blocks(1, "int4"), "llama.cpp, Q4_0", 514_662, 260_000),
    (in_blocks(1, "int8"), "llama.cpp, Q8_0", 365_927, 260_000),
    (Work("softmax of 4,096", "softmax", {"x": [1, 4096]}, "float32"), "llama.cpp", 4_963, 4_962),
    (
        Work("RMSNorm of 4,096", "rms_norm", {"x": [1, 4096], "gamma": [4096]}, "float32"),
        "llama.cpp, with no weights",
        557,
        800,
    ),
    (Work("RoPE, 32 heads of 128", "rope", ROPE, "float32"), "llama.cpp, given the table's row", 1_160, 1_200),
    (OTHERS[0], "XNNPACK, its best tile", 421_991, 421_990),
]
ALONE = [
    in_blocks(1, "int4"),
    in_blocks(1, "int4")._replace(label="the same through VTCM", attrs={"block_size": 32, "memory": "vtcm"}),
    in_blocks(16, "int4", 1024),
    Work("float16 matmul, 16x384x384", "matmul", {"a": [16, 384], "b": [384, 384]}, "float16"),
    attention(1, 512),
    attention(64, 64),
]


def kernels(section: figures.Section) -> list[str]:
    missed = []
    section.table("Work", "Peer", "Its packets", "Ours", "Over the peer's", "Target", text_columns=2)
    for work, peer, packets, most in COMPARED:
        cost = run(work, TARGET)[0].cost
        section.row(work.label, peer, packets, cost, f"{cost / packets:.2f}", most)
        missed += [work.label] * (cost > most)
    section.table("Work", "Limit", "Packets", "1 thread, µs", "4 threads, µs")
    for work in ALONE:
        (one, facts, _), (four, _, _) = run(work, TARGET), run(work, TARGET, cores=4)
        section.row(work.label, facts["limit"], one.cost, f"{one.time_us:.0f}", f"{four.time_us:.0f}")
    return missed


def processor_seconds() -> float:
    qemu.close_idle()  # A process counts only once it has ended.
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def decoder(section: figures.Section) -> list[str]:
    missed = []
    streaming = ("Over streaming by `l2fetch`", "Over streaming by DMA")
    section.table("SmolLM2-135M, int4", "Packets", "Modelled, µs", *streaming, "Error", "Allowed", "To simulate, s")
    for cores in (1, 4):
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_manifest(folder, smollm(folder), TARGET, context=CONTEXT, weights="int4", cores=cores)
            doit(folder)
            built = folder / "build" / TARGET / "net"
            facts, result = (json.loads((built / name).read_bytes()) for name in ("net.json", "result.json"))
            loaded = kernwright.load(built)
            loaded.run(input_ids=[1], position=0)  # This compiles the kernels.
            before = processor_seconds()
            loaded.run(input_ids=[2], position=1)
            seconds = processor_seconds() - before
        rates = TIMING.read_rate(cores, prefetched=True), TIMING.ddr_rate
        shares = [result["time_us"] * 1000 * rate / facts["weights_bytes"] for rate in rates]
        errors = (f"{error:.2g}" for error in (result["details"]["error"], facts["plan"]["tolerance"]))
        cells = result["cost"], round(result["time_us"]), *(f"{it:.2f}" for it in shares), *errors, round(seconds)
        section.row(f"a token on {cores} thread{'s' * (cores > 1)}", *cells)
        if cores == 1:
            missed += ["a token's packets"] * (result["cost"] > MOST_PACKETS) + ["simulation"] * (
                seconds > MOST_SECONDS
            )
        else:
            missed += ["a token's time"] * (shares[0] > MOST_OVER_STREAMING)
    return missed


def main(arguments: list[str]) -> None:
    if arguments not in ([], ["kernels"]):
        sys.exit("the only argument is `kernels`")
    with figures.section(__file__, *arguments, timed=True) as section:
        missed = kernels(section) + ([] if arguments else decoder(section))
    if missed:
        sys.exit(f"These missed their targets: {'; '.join(missed)}")


if __name__ == "__main__":
    main(sys.argv[1:])

"""A network's shipped C, its weights and its golden test, and the faults that running them must find."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import yaml

import kernwright
from kernwright.generators.host.network import network_files, weights_header
from kernwright.networks import comparison, golden
from kernwright.operators.spec.network import Counterpart, Launch, NetworkPlan, Port
from kernwright.runners import toolchain
from kernwright.runners.hexagon import qemu
from kernwright.runners.hexagon.compiler import shipped_flags
from kernwright.tasks.cli import main
from kernwright.tasks.steps.in_worker import read_metadata, verify_network
from projects import Project

ASCEND, HEXAGON = "ascend910b", "hexagon-v66"
FLOATS = """g (float16[16, 64] x) => (float16[16, 64] h, float16[16, 64] y) {
    [first] a = MatMul(x, w)  [second] h = MatMul(a, w)  [third] b = MatMul(h, w)  [last] y = MatMul(b, w) }"""
BYTES = """g (uint8[1, 32, 32, 32] x) => (uint8[1, 32, 30, 30] y) {
    [first] a = MaxPool<kernel_shape=[2, 2]>(x)  [last] y = MaxPool<kernel_shape=[2, 2]>(a) }"""
GIVEN = {
    ASCEND: {"x": np.random.default_rng(1).standard_normal((16, 64)).astype(np.float16)},
    HEXAGON: {"x": np.random.default_rng(1).integers(0, 256, (1, 32, 32, 32), np.uint8)},
}
W = np.random.default_rng(0).normal(0, 1 / 8, (64, 64)).astype(np.float16)
POOLED = np.lib.stride_tricks.sliding_window_view(GIVEN[HEXAGON]["x"], (3, 3), (2, 3)).max((-1, -2))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("running"), [])
    for target, text in ((ASCEND, FLOATS), (HEXAGON, BYTES)):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}')
        model.graph.initializer.extend([onnx.numpy_helper.from_array(W, "w")] * (target == ASCEND))
        onnx.save(model, project.root / f"{target}.onnx")
    entries = [{"name": "net", "model": f"{it}.onnx", "targets": [it], "cores": 3} for it in GIVEN]
    (project.root / "kernels.yaml").write_text(yaml.safe_dump({"networks": entries}))
    project.doit("verify", "bundle", "export")
    return project


@pytest.fixture
def build(whole, tmp_path):
    return shutil.copytree(whole.root, tmp_path / "project", copy_function=shutil.copyfile) / "build"


def verify(folder):
    """The result.json of the network as it is now, with its kernels as they were compiled."""
    names = {call["kernel"] for call in read_metadata(folder)["calls"]}
    binaries = {it: path for it in names for path in folder.with_name(it).iterdir() if path.suffix in (".sim", ".zip")}
    return json.loads(verify_network.run(folder, binaries).files["result.json"])


def plan_and_kernels(folder):
    plan = NetworkPlan.from_json(read_metadata(folder)["plan"])
    return plan, {launch.kernel: read_metadata(folder.with_name(launch.kernel)) for launch in plan.launches}


def test_a_run_gives_the_outputs_and_each_calls_cost_with_l2_kept_between_calls(whole):
    folder = whole.folder(ASCEND, "net")
    run, result = kernwright.load(folder).run(**GIVEN[ASCEND]), whole.result(ASCEND, "net")
    want = GIVEN[ASCEND]["x"].astype(float) @ W @ W
    assert run.findings == [] and list(run.outputs) == ["h", "y"] and run.outputs["y"].dtype == np.float16
    assert np.allclose(run.outputs["h"], want, atol=0.01) and np.allclose(run.outputs["y"], want @ W @ W, atol=0.02)
    (kernel,), costs = {name for name, _ in run.calls}, [cost for _, cost in run.calls]
    assert costs == [call["cost"] for call in result["details"]["calls"]] and run.cost == result["cost"] == sum(costs)
    assert max(costs[1:]) < costs[0] == whole.result(ASCEND, kernel)["cost"]
    assert run.time_us == result["time_us"] == pytest.approx(sum(it["time_us"] for it in result["details"]["calls"]))
    assert all(0 < call["error"] < 0.002 for call in result["details"]["calls"])


def test_the_golden_test_runs_under_plain_pytest_in_any_folder(whole, tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", whole.folder(ASCEND, "net")]
    assert "1 passed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout


FAULTS = {
    "past the arena": (
        ASCEND,
        r"(t1_\w+ = ARENA\()\d+",
        r"\g<1>8192",
        "bounds: call 1 .* of the arena",
    ),
    "misaligned": (ASCEND, r"WEIGHTS\(512\)", "WEIGHTS(496)", "call 1 .* must be aligned to 32"),
    "a lost call": (ASCEND, r"(?s)LAUNCH\(matmul.*?;", "", "call 1 .* holds no earlier call's result"),
    "a lost last call": (ASCEND, r"LAUNCH\([^;]*out_y[^;]*;", "", "no call writes all of the output y"),
    "in place": (ASCEND, r"/\*out\*/ out_h", "t1_first", "call 2 .* which overlap a"),
    "an input is written": (ASCEND, r"/\*out\*/ out_h", "(void*)in_x", "of the input x, which may only be read"),
    "a wild pointer": (ASCEND, r"/\*a\*/ in_x", "(void*)64", "a points to none of the memory"),
    "another stream": (ASCEND, r"__VA_ARGS__, stream", "__VA_ARGS__, NULL", "not launched on the caller's stream"),
    "the host reads the device": (ASCEND, r"  // 1\.", "if (*in_x) return 0; //", "crashed outside its kernels"),
    "a syntax error": (ASCEND, r"return 0;", "return", "net.c does not compile"),
    "the wrong operand": (ASCEND, r"/\*a\*/ out_h", "in_x", r"first to depart .* the node third \(call 3, "),
    "a lost part": (HEXAGON, r"##_PARTS", "##_PARTS - 1", "is not called (once )?for"),
    "one part thrice": (HEXAGON, r"\(argument, part\);", "(argument, 0);", "(?s)Through net_run:.*once for each part"),
}


@pytest.mark.parametrize(("target", "old", "new", "failure"), FAULTS.values(), ids=FAULTS)
def test_a_fault_in_the_shipped_c_fails_the_network(build, target, old, new, failure):
    source = build / target / "net/net.c"
    source.write_text(re.sub(old, new, source.read_text(), count=1))
    result = verify(source.parent)
    assert result["status"] == "failed" and re.search(failure, result["failure"])


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:9] + bytes([data[9] ^ 1]) + data[10:]]
)
def test_weights_that_are_short_or_of_another_plan_are_refused(build, damage):
    weights = build / ASCEND / "net/net.weights"
    weights.write_bytes(damage(weights.read_bytes()))
    result = verify(weights.parent)
    assert "net.weights is damaged or belongs to another plan" in result["failure"] and result["cost"] is None


def test_the_shipped_weights_are_the_ones_that_run(build):
    weights = np.memmap(build / ASCEND / "net/net.weights", np.float16)
    weights[256 : 256 + W.size] *= 1000
    weights.flush()
    first, overflow, *outputs = verify(build / ASCEND / "net")["failure"].splitlines()
    assert re.match(r"The first to depart .* node first .*: a is out by 1e\+03 .* -\d{4} to \d{4} in float16", first)
    assert re.match("Then the node second .*: h has NaN or infinity", overflow)
    assert [line[:12] for line in outputs] == ["The output h", "The output y"]


def test_an_8_bit_layer_that_is_out_by_one_step_fails_though_the_outputs_pass(build, monkeypatch):
    right = golden._result
    monkeypatch.setattr(golden, "_result", lambda *given: right(*given) - (given[1].tensor == "a"))
    (failure,) = verify(build / HEXAGON / "net")["failure"].splitlines()
    assert re.match(r"Given the same inputs as onnxruntime, the node first .* is out by 1 steps", failure)


def test_a_model_that_the_reference_cannot_read_fails_with_a_message(build):
    (build.parent / f"{ASCEND}.onnx").write_bytes(b"\xff" * 99)
    assert f"{ASCEND}.onnx" in verify_network.run(build / ASCEND / "net", {}).failure


def test_the_digest_follows_the_weights_places_and_not_the_arenas(whole):
    plan, kernels = plan_and_kernels(whole.folder(ASCEND, "net"))

    def header(moved):
        def shifted(arguments):
            return [replace(it, offset=it.offset + 32 * (it.space == moved)) for it in arguments]

        launches = [replace(launch, arguments=shifted(launch.arguments)) for launch in plan.launches]
        return weights_header(replace(plan, launches=launches), kernels)

    assert header("arena") == (whole.folder(ASCEND, "net") / "net.weights").read_bytes()[:512] != header("weights")


@pytest.mark.parametrize("target", GIVEN)
def test_any_text_may_name_a_port_or_a_node(whole, tmp_path, target):
    names = [
        "input.1",
        "input:1",
        "Input_1",
        "int",
        "*/",
        "a\nb",
        "end\\",
        "end??/",
        "",
        "数据",
        "x " * 99 + "\\ " * 99,
    ]
    folder = whole.folder(target, "net")
    plan, kernels = plan_and_kernels(folder)
    ports = [Port(name, (1,), "int64") for name in names]
    launches = [replace(launch, nodes=names[index:] + names[:index]) for index, launch in enumerate(plan.launches)]
    plan = replace(plan, inputs=ports, outputs=ports, launches=launches, entry=replace(plan.entry, model="m\n.onnx\\"))
    for name, text in network_files(plan, kernels).items():
        (tmp_path / name).write_text(text, encoding="ascii")
    includes = [f"-I{folder.with_name(name)}" for name in kernels]
    for language in (["-std=c99", "net.c"], ["-xc++", "net.h"]):
        flags = ["-fsyntax-only", "-ffreestanding", "-Wall", "-Wextra", "-Werror", *includes, *language]
        subprocess.run([*toolchain.bundled_clang(), *flags], cwd=tmp_path, check=True)
    assert [port["name"] for port in json.loads((tmp_path / "net.json").read_text())["inputs"]] == names
    assert runpy.run_path(str(tmp_path / f"test_net_{target}.py"))["TOLERANCE"] == plan.tolerance


APPLICATION = r"""
#include "kernels.h"
#define EMBED(name, file) \
  __asm__(".data\n.balign 128\n.globl " #name "\n" #name ": .incbin \"" file "\"\n.text"); extern uint8_t name[]
EMBED(weights, "bundle/hexagon-v66/net.weights");
EMBED(x, "export/hexagon-v66/net/in_x.bin");
#define ALIGNED __attribute__((aligned(NET_ALIGNMENT)))
static uint8_t arena[NET_ARENA_BYTES] ALIGNED, y[2][NET_OUT_Y_BYTES] ALIGNED;

static void counting(void* pool, void (*task)(void*, int), void* argument, int parts) {
  for (; parts; ++*(int*)pool) task(argument, --parts);
}

void _start(void) {
  int parts = 0;
  int wrong = net_run(weights, x, y[0], arena) || net_run_parallel(weights, x, y[1], arena, counting, &parts);
  wrong |= parts < 6 || net_run(weights, x + 1, y[0], arena) != NET_MISALIGNED;
  weights[12] ^= 1;
  wrong |= net_run(weights, x, y[0], arena) != NET_WRONG_WEIGHTS;
  __asm__ volatile("r0 = #1; r1 = %0; r2 = %1; r6 = #64; trap0(#1); r0 = %2; r6 = #93; trap0(#1)"  // write, exit
                   :: "r"(y), "r"(sizeof y), "r"(wrong) : "r0", "r1", "r2", "r6", "memory");
}
"""


def test_an_application_links_the_bundle_and_gets_the_exported_outputs_through_both_entry_points(build):
    (build / "app.c").write_text(APPLICATION)
    clang = [*toolchain.bundled_clang(), *shipped_flags(HEXAGON), "-Werror", f"-Ibundle/{HEXAGON}/include"]
    link = [toolchain.zig(), "ld.lld", "-z", "norelro", "app.o", f"bundle/{HEXAGON}/libkernels.a", "-o", "app"]
    for command in ([*clang, "-c", "app.c"], link):
        subprocess.run(command, cwd=build, check=True)
    _, output = json.loads((build / "export" / HEXAGON / "net/export.json").read_text())["arguments"]
    expected = (build / "export" / HEXAGON / "net" / output["expected"]).read_bytes()
    assert subprocess.check_output([*qemu.command(), build / "app"]) == 2 * expected


def test_the_command_runs_a_network_and_saves_its_outputs(whole, tmp_path, capsys):
    np.savez(tmp_path / "in.npz", **GIVEN[HEXAGON])
    words = [whole.folder(HEXAGON, "net"), tmp_path / "in.npz", "--calls", "--save", tmp_path / "out.npz"]
    assert main(["run", *map(str, words)]) == 0
    assert np.array_equal(np.load(tmp_path / "out.npz")["y"], POOLED)
    shown = capsys.readouterr().out
    assert re.search(r"y +\[1, 32, 30, 30\] +uint8", shown) and "pool2d_" in shown
    assert f"{whole.result(HEXAGON, 'net')['cost']:,} packets" in shown


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: np.savez(file, y=1), "net takes x, but got y"),
        (lambda file: np.savez(file, x=np.zeros(3)), "x with shape (16, 64), not (3,)"),
        (lambda file: np.savez(file, x=np.full((16, 64), 0.1)), "x as float16, which cannot hold these float64"),
        (lambda file: np.savez(file, x=np.full((16, 64), "1")), "x as float16, not as <U1"),
        (lambda file: np.savez(file, x=np.array([None])), "is not named arrays"),
        (lambda file: np.save(file, np.zeros(3)), "is not named arrays"),
        (lambda file: np.savez(file, **GIVEN[ASCEND]) or file.truncate(999), "is not named arrays"),
        (lambda file: np.savez_compressed(file, **GIVEN[ASCEND]) or (file.seek(99), file.write(b"?" * 9)), "is not"),
    ],
)
def test_the_command_says_what_is_wrong_with_its_inputs(whole, tmp_path, capsys, write, message):
    with (tmp_path / "in.npz").open("wb") as file:
        write(file)
    assert main(["run", str(whole.folder(ASCEND, "net")), str(tmp_path / "in.npz")]) == 2
    assert message in (error := capsys.readouterr().err) and "in.npz" in error


@pytest.mark.parametrize(
    ("got", "want", "error"),
    [
        ([1.0, 3.5], [1.5, 3.5], np.sqrt(0.125)),
        ([101.0, 101.0], [100.0, 100.0], 0.01),
        ([0.5], [0.0], 0.5),
        ([np.nan, -np.inf, 2.0], [np.nan, -np.inf, 2.0], 0),
        ([1.0, np.inf], [1.0, 2.0], np.inf),
        ([1.0, 2.0], [1.0, np.nan], np.inf),
        ([-65504.0, 1.0, 3.0], [-3e38, 1.0, 3.0], 0),
        ([-65504.0, 2.0, 2.0], [-3e38, 1.0, 3.0], 1),
        ([-np.inf, 5e4], [-1e5, 5e4], np.inf),
    ],
)
def test_an_error_is_a_share_of_the_spread_without_the_masked_values(got, want, error):
    assert comparison.difference(np.array(got), np.array(want), "float32", may_be_mask=True).error == pytest.approx(
        error
    )


@pytest.mark.parametrize(
    ("dtype", "top", "passes"), [("uint8", 255, True), ("int32", 255, False), ("int64", 2**60, False)]
)
def test_only_quantised_integers_may_differ(dtype, top, passes):
    found = comparison.difference(np.array([0, top - 1], dtype), np.array([0, top], dtype), dtype)
    trial = comparison.Trial("net_run", None, [], {"y": found})
    if passes:
        golden.close(trial, 0.02)
    else:
        with pytest.raises(AssertionError, match="The error allowed is 0"):
            golden.close(trial, 0.02)


def test_a_failure_also_names_a_later_overflow():
    def call(node, got):
        found = comparison.difference(np.array([0, got]), np.array([0, 1e5]), "float16")
        return comparison.Measured(Launch("k", [], [node], Counterpart("t")), None, 0, found)

    calls = [call("right", 1e5), call("poor", 9e4), call("lost", np.inf), call("after", np.inf)]
    with pytest.raises(
        AssertionError, match=r"^The first .* poor .*\nThen the node lost .*float16 cannot hold.\nThe out"
    ):
        golden.close(comparison.Trial("net_run", None, calls, {"y": calls[-1].difference}), 0.01)

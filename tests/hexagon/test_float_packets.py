"""A packet that holds float keeps its effect and its cost, and float that cannot be verified is refused.

On positive values `vmax` and `vcmp.gt` mean the same for floats as for integers, so each kernel has an integer twin
that qemu runs as it stands.
"""

import numpy as np
import pytest

from kernwright.runners import hexagon
from kernwright.runners.launch import Buffer, Outcome, Program

X = np.random.default_rng(0).integers(0, 2**30, (32, 32), np.int32)
HEADERS = "#include <hexagon_types.h>\n#include <hvx_hexagon_protos.h>\n"
SQUARE = "out[i] = Q6_Vsf_equals_Vqf32(Q6_Vqf32_vmpy_VsfVsf(x[i], x[i]));"


@pytest.fixture
def launch(tmp_path):
    def launch(text, target="hexagon-v73", x=X, blocks=1):
        program, binary = Program(tmp_path / "k.c", target, "k", blocks), tmp_path / "k.zip"
        program.source.write_text(text)
        out, findings = np.zeros_like(x), hexagon.build(program, binary)
        if not binary.exists():
            return Outcome(0, findings), out
        return hexagon.execute(program, binary, [Buffer("x", x, "input"), Buffer("out", out, "output")]), out

    return launch


def kernel(body):
    return f"{HEADERS}void k(const HVX_Vector* x, HVX_Vector* out) {{ for (int i = 0; i < 32; ++i) {{ {body} }} }}"


MAX = "v0.T = vmax(v1.T,v2.T)"
SKIPPED = "v3 = v4"
EVERY_OTHER = "|".join(f"v{each}.w = vavg(v{each}.w,v{each - 1}.w)" for each in range(1, 32, 2))
PACKETS = {
    "parallel reads": "{ v0.T = vmax(v1.T,v2.T); v1.T = vmin(v0.T,v3.T); v2 = v0; v3.T = vmax(v30.T,v31.T) }",
    "cur and new": "{ v1.cur = vmem(r0++#1); v0.T = vmax(v1.T,v2.T); vmem(r1+#0) = v0.new } | v9 = vmem(r1+#0)",
    "tmp": "r28 = r0 | { v1.tmp = vmem(r28+#3); v0.T = vmax(v2.T,v1.T) } | v9 = vmem(r28+#1)",
    "conditional cur": f"{{ if (p0) v1.cur = vmem(r0+#5); {MAX} }}"
    f"| {{ if (!p0) v5.cur = vmem(r0+#6); v3.T = vmin(v5.T,v4.T) }}",
    "compares": "q0 = vcmp.gt(v0.T,v1.T) | { q0 &= vcmp.gt(v2.T,v3.T); q1 = vcmp.gt(v3.T,v4.T); v9 = vmux(q0,v7,v8) }"
    "| q0 ^= vcmp.gt(v4.T,v5.T) | q1 OR vcmp.gt(v5.T,v6.T) | v0 = vmux(q0,v1,v2) | v3 = vmux(q1,v1,v2)",
    "loops": f"{{ loop1(1f,#3); {MAX} }} | 1: {{ loop0(2f,r2); r2 = #2; v5.T = vmin(v5.T,v1.T) }} | .p2align 5"
    "| 2: v1.w = vavg(v1.w,v7.w) | { v6.T = vmax(v6.T,v1.T); v7 = v6 }:endloop0:endloop1",
    "jumps": f"{{ p1 = cmp.eq(r2,#5); if (p1.new) jump:t 1f; {MAX} }} | {SKIPPED}"
    "| 1: { if (!p0) jump 2f; jump 3f; v5.T = vmin(v0.T,v6.T) } | 2: v7 = v8 | 3:",
    "calls": f"r9 = r31 | {{ call 1f; {MAX} }} | r3 = ##1f | {{ callr r3; r3 = #0; v8.T = vmax(v5.T,v9.T) }} | jump 2f"
    "| 1: allocframe(#8) | { dealloc_return; v5.T = vmin(v5.T,v0.T) } | 2: r31 = r9",
    "returns": f"r9 = r31 | call 1f | jump 2f | 1: {{ if (p0) jumpr r31; {MAX} }} | {SKIPPED} | 2: r31 = r9",
    "changes between stubs": f"{MAX} | if (!p0) jump 1f | {EVERY_OTHER} | 1: {MAX} | vshuff(v24,v23,r2) | {MAX}"
    f"| loop0(2f,#3) | 2: v3.T = vmin(v3.T,v0.T) | {EVERY_OTHER} | {{ v0.T = vmax(v0.T,v9.T); nop }}:endloop0",
    "partial writes": f"{MAX} | v20.w = vinsert(r2) | if (!p0) v21 = v0 | v22.w += vasl(v0.w,r2) | vshuff(v24,v23,r2)",
}


@pytest.mark.parametrize("name", PACKETS)
def test_a_packet_has_the_effect_and_the_cost_of_its_integer_twin(launch, name):
    loads = [f"v{each} = vmem(r4++#1)" for each in range(32)]
    stores = [f"vmem(r1++#1) = v{each}" for each in range(32)]
    lines = [".globl k", "k: r4 = r0", "r2 = #5", "p0 = cmp.eq(r2,#5)", *loads, *PACKETS[name].split("|"), *stores]
    text = '__asm__("' + "\\n".join([*lines, "jumpr r31"]).replace(" OR ", " |= ") + '");'
    (outcome, out), (twin, expected) = launch(text.replace(".T", ".sf")), launch(text.replace(".T", ".w"))
    assert outcome.findings == twin.findings == [] and np.array_equal(out, expected)
    assert (outcome.cost, outcome.time_us) == (twin.cost, twin.time_us)
    assert outcome.details["code_bytes"] == twin.details["code_bytes"]


@pytest.mark.parametrize("target", ["hexagon-v68", "hexagon-v69", "hexagon-v73", "hexagon-v75"])
def test_a_kernel_in_c_runs_and_says_that_float_was_modelled(launch, target):
    x = np.random.default_rng(0).normal(size=(32, 32)).astype(np.float32)
    outcome, out = launch(kernel(SQUARE), target, x)
    assert outcome.findings == [] and "No device has confirmed the model's rounding" in outcome.details["notes"][0]
    assert outcome.details["stack_bytes"] <= 32 and outcome.time_us
    np.testing.assert_allclose(out, x * x, rtol=2**-21)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (SQUARE.replace("x[i],", "x[i + 1],"), "bounds: the kernel accesses byte 4,096 of x"),
        (f"{SQUARE} if (i == 9) *(int*)((char*)out + 2) = 0;", "a misaligned access to byte 2 of out"),
        (SQUARE.replace("x[i],", "out[i],"), "uninitialised: "),
    ],
)
def test_faults_are_still_found(launch, body, message):
    assert message in str(launch(kernel(body))[0].findings[0])


@pytest.mark.parametrize(
    ("target", "body", "cause"),
    [
        ("hexagon-v66", SQUARE, "v66 has no vector float"),
        ("hexagon-v79", f"if (x[0][0] == 1) {SQUARE}", "v79 rounds vector float by rules that are not public"),
        ("hexagon-v73", '__asm__("v0.sf = vmax(v0.sf,v1.sf)\\n .word 0"); (void)x, (void)out;', "among the code"),
    ],
)
def test_float_that_cannot_be_verified_is_reported_with_the_cause(tmp_path, target, body, cause):
    program = Program(tmp_path / "k.c", target, "k")
    program.source.write_text(kernel(body))
    assert cause in hexagon.build(program, tmp_path / "k.zip")[0].message


def test_an_instruction_that_is_not_modelled_is_an_error(launch):
    ieee = '__attribute__((target("hvx-ieee-fp"))) void k('
    outcome, _ = launch(kernel("out[i] = __builtin_HEXAGON_V6_vadd_sf_sf_128B(x[i], x[i]);").replace("void k(", ieee))
    assert "error: operand: qemu cannot run HVX float, and the runner models only qfloat" in str(outcome.findings[0])

"""Bundles and exports, used as an application and a board would use them."""

import json
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest

import kernwright
from kernwright.runners import toolchain
from kernwright.runners.hexagon import qemu
from kernwright.runners.hexagon.compiler import shipped_flags
from kernwright.targets.ascend import CHIPS
from kernwright.tasks.steps.in_worker import bundle
from kernwright.tasks.steps.in_worker.export import _with_bounds
from projects import ENTRIES, gather

needs_cmake = pytest.mark.skipif(
    not all(map(shutil.which, ["cmake", "make", "cc"])), reason="needs CMake, make and a C compiler"
)

HEXAGON_APP = """
#include "kernels.h"

#define ALIGNED __attribute__((aligned(128)))
static uint8_t a[5 * 40] ALIGNED, packed[DENSE_B_BYTES] ALIGNED, workspace[DENSE_WORKSPACE_BYTES + 1] ALIGNED;
static int8_t b[40 * 33];
static int32_t out[5 * 33] ALIGNED;

void _start(void) {
  for (int i = 0; i < 5 * 40; ++i) a[i] = i * 37;
  for (int i = 0; i < 40 * 33; ++i) b[i] = i * 101;
  dense_pack_b(b, packed);
  dense(a, (const void*)packed, out, workspace);
  __asm__ volatile("r0 = #1; r1 = %0; r2 = %1; r6 = #64; trap0(#1); r0 = #0; r6 = #93; trap0(#1)"  // write, exit
                   :: "r"(out), "r"(sizeof out) : "r0", "r1", "r2", "r6", "memory");
}
"""
RUNTIME = """
#include <stdint.h>
#include <stdio.h>
static int launched(const char* name, uint32_t blocks, uintptr_t* p, size_t bytes, void* stream) {
  printf("%s on %zu, %u blocks:", name, (uintptr_t)stream, blocks);
  for (size_t i = 0; i < bytes / sizeof *p; ++i) printf(" %zu", p[i]);
  return puts("") < 0;
}
"""
ACL_RUNTIME = """
typedef struct { struct { int type; uint32_t magic, rest[3]; }* option; size_t count; } Options;
int aclrtBinaryLoadFromData(const char* data, size_t bytes, const Options* options, void** binary) {
  printf("%x %.*s", options->option->magic, (int)bytes, data);
  return options->count != 1 || options->option->type != 2;
}
int aclrtBinaryGetFunction(void* binary, const char* name, const void** function) { return *function = name, 0; }
int aclrtLaunchKernelWithHostArgs(char* f, uint32_t blocks, void* stream, void* c, void* p, size_t bytes, void* h,
                                  size_t n) {
  return c || h || n || launched(f, blocks, p, bytes, stream);
}
int aclrtGetHardwareSyncAddr(uintptr_t* address) { return *address = 77, 0; }
int aclrtValueWrite(void* to, uint64_t value, uint32_t flag, void* stream) {
  return flag || printf("%zu to %zu on %zu; ", (uintptr_t)value, (uintptr_t)to, (uintptr_t)stream) < 0;
}
"""
OLD_RUNTIME = """
typedef struct { uint32_t magic, version; const char* data; uint64_t length; } Binary;
static const void *known, *known_symbol;
int rtDevBinaryRegister(const Binary* b, void** h) { printf("%x %.*s", b->magic, (int)b->length, b->data); return 0; }
int rtFunctionRegister(void* h, const void* stub, const char* name, const char* symbol, uint32_t mode) {
  return known = stub, known_symbol = symbol, 0;
}
int rtKernelLaunch(const void* stub, uint32_t blocks, uintptr_t* p, uint32_t bytes, void* l2, void* stream) {
  return stub != known || launched(known_symbol, blocks, p, bytes, stream);
}
"""
# Stand-ins for CANN's tools. Their last argument is the output.
CCEC = '[ "$1" = --version ] && exit; for last; do :; done; echo "$*" | sed "s/ -c .*//" > "$last"'
LINKER = 'for last; do :; done; for word; do case $word in *.o) cat "$word";; esac; done > "$last"'


def cmake(project, target, commands, *options):
    """Build a CMake project that uses the bundle, and give its build folder."""
    text = f"cmake_minimum_required(VERSION 3.18)\nproject(app C)\nadd_subdirectory(build/bundle/{target} kernels)\n"
    (project.root / "CMakeLists.txt").write_text(text + commands)
    for command in (["cmake", "-B", "made", *options], ["cmake", "--build", "made"]):
        subprocess.run(command, cwd=project.root, env=project.environment, check=True)
    return project.root / "made"


def test_a_plain_c_program_packs_weights_and_calls_a_kernel_through_the_header_alone(built):
    built.doit("bundle:hexagon")
    bundle = built.build / "bundle" / "hexagon-v66"
    (built.root / "app.c").write_text(HEXAGON_APP)
    clang = [*toolchain.bundled_clang(), *shipped_flags("hexagon-v66"), "-Werror", "-I", bundle / "include"]
    for command in (
        [*clang, "-c", "app.c"],
        [toolchain.zig(), "ld.lld", "app.o", bundle / "libkernels.a", "-o", "app"],
    ):
        subprocess.run(command, cwd=built.root, check=True)
    out = np.frombuffer(subprocess.check_output([*qemu.command(), built.root / "app"]), np.int32)
    a, b = (np.arange(5 * 40) * 37).astype(np.uint8), (np.arange(40 * 33) * 101).astype(np.int8)
    assert np.array_equal(out.reshape(5, 33), a.reshape(5, 40).astype(int) @ b.reshape(40, 33).astype(int))

    built.write([gather("lookup", 72), ENTRIES[1]])
    built.doit("generate")
    assert not bundle.exists(), "a bundle must not outlive a change to its kernels"


FLOAT_KERNEL = """
#include <hexagon_types.h>
#include <hvx_hexagon_protos.h>
void NAME(const HVX_Vector* x, HVX_Vector* out) { *out = Q6_Vsf_equals_Vqf32(Q6_Vqf32_OP_VsfVsf(*x, *x)); }
"""
FLOAT_APP = """
#include "kernels.h"

static float x[32] __attribute__((aligned(128))) = {1, -3}, y[32] __attribute__((aligned(128)));

void _start(void) {
  squared(x, y, 0);
  doubled(y, x, 0);
  __asm__ volatile("r0 = #1; r1 = %0; r2 = #8; r6 = #64; trap0(#1); r0 = #0; r6 = #93; trap0(#1)"
                   :: "r"(x) : "r0", "r1", "r2", "r6", "memory");
}
"""


def test_a_users_float_kernels_verify_and_run_in_a_plain_c_program_under_qemu(make):
    common = {"op": "custom", "shapes": {"x": [32], "out": [32]}, "dtypes": "float32", "targets": ["hexagon-v75"]}
    mnemonics = {"squared": "vmpy", "doubled": "vadd"}
    project = make([common | {"name": it, "source": f"{it}.c", "reference": f"meanings.py:{it}"} for it in mnemonics])
    for name, mnemonic in mnemonics.items():
        (project.root / f"{name}.c").write_text(FLOAT_KERNEL.replace("NAME", name).replace("OP", mnemonic))
    (project.root / "meanings.py").write_text("def squared(x): return x * x\ndef doubled(x): return x + x\n")
    project.doit("bundle")
    assert "No device has confirmed" in project.result("hexagon-v75", "squared")["details"]["notes"][0]
    bundle = project.build / "bundle" / "hexagon-v75"
    (project.root / "app.c").write_text(FLOAT_APP)
    for command in (
        [*toolchain.bundled_clang(), *shipped_flags("hexagon-v75"), "-I", bundle / "include", "-c", "app.c"],
        [toolchain.zig(), "ld.lld", "app.o", bundle / "libkernels-qemu.a", "-o", "app"],
    ):
        subprocess.run(command, cwd=project.root, check=True)
    out = np.frombuffer(subprocess.check_output([*qemu.command(), project.root / "app"]), np.float32)
    np.testing.assert_allclose(out, [2, 18], rtol=1e-6)


@needs_cmake
def test_the_hexagon_cmake_targets_give_the_header_and_the_library(built):
    built.doit("bundle:hexagon")
    (built.root / "app.c").write_text(HEXAGON_APP)
    clang = built.add_program("hexagon-clang", f'exec {" ".join(toolchain.bundled_clang())} --target=hexagon "$@"')
    linker = f"{toolchain.zig()} ld.lld <OBJECTS> -o <TARGET> <LINK_LIBRARIES>"
    commands = f'set(CMAKE_C_LINK_EXECUTABLE "{linker}")\n' + "".join(
        f"add_executable(app{kind} app.c)\ntarget_link_libraries(app{kind} kernwright::hexagon-v66{kind})\n"
        for kind in ("", "-pic")
    )
    settings = ["SYSTEM_NAME=Generic", f"C_COMPILER={clang}", "C_COMPILER_WORKS=1", "C_FLAGS=-ffreestanding -G0 -mv66"]
    made = cmake(built, "hexagon-v66", commands, *(f"-DCMAKE_{setting}" for setting in settings))
    verified, pic = (subprocess.check_output([*qemu.command(), made / app]) for app in ("app", "app-pic"))
    assert verified == pic
    assert len(verified) == 5 * 33 * 4


def launch_on_stand_ins(project, target, calls):
    """Bundle a target, and give the lines that the stand-in runtime prints as an application makes its calls."""
    project.add_program("ccec", CCEC)
    project.add_program("ld.lld", LINKER)
    project.doit(f"bundle:{target}")
    library, runtime = ("runtime", OLD_RUNTIME) if target == "ascend310" else ("acl_rt", ACL_RUNTIME)
    (project.root / "runtime.c").write_text(RUNTIME + runtime)
    main = f"int main(void) {{ return kernwright_register_{target}() || {calls}; }}"
    (project.root / "app.c").write_text(f'#include "kernels.h"\n#define AT(address) (void*)address\n{main}\n')
    subprocess.run(["cc", "-shared", "-fPIC", "runtime.c", "-o", f"lib{library}.so"], cwd=project.root, check=True)
    commands = f"add_executable(app app.c)\ntarget_link_libraries(app kernwright::{target})\n"
    options = f"-DCMAKE_LIBRARY_PATH={project.root}", "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror"
    return subprocess.check_output([cmake(project, target, commands, *options) / "app"], text=True).splitlines()


@needs_cmake
@pytest.mark.parametrize(("target", "arch"), [("ascend910", "dav-c100"), ("ascend310", "dav-m100")])
def test_the_ascend_bundle_compiles_with_the_chips_flags_and_launches_through_the_runtime(make, target, arch):
    project = make([gather("lookup", targets=[target])])
    lines = launch_on_stand_ins(project, target, "lookup_launch(AT(1), AT(2), AT(3), AT(4), AT(5))")
    flags = " ".join(CHIPS[target].compile_flags("vector"))
    assert all(flag in flags for flag in (f"arch={arch} ", "--cce-auto-sync=off", "-mllvm -cce-aicore-mask-opt=false"))
    assert (project.folder(target, "lookup") / "lookup.o").read_text() == flags + "\n"
    blocks = json.loads((project.folder(target, "lookup") / "lookup.json").read_text())["blockDim"]
    assert lines == [f"43554245 {flags}", f"lookup_kernel0 on 5, {blocks} blocks: 1 2 3 4"]


@needs_cmake
def test_a_network_in_an_ascend_bundle_launches_its_plan(make):
    project = make([])
    text = "g (float16[8, 16] x) => (float16[8, 16] y) { t = Transpose(x)  s = Softmax(t)  y = Transpose(s) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}'), project.root / "net.onnx")
    (project.root / "kernels.yaml").write_text("networks: [{name: net, model: net.onnx, targets: [cce]}]")
    starts = {"weights": 32_000, "input": 64_000, "output": 96_000, "arena": 128_000}
    run = f"net_run({', '.join(f'AT({start})' for start in starts.values())}, AT(5))"
    lines = launch_on_stand_ins(project, "ascend910", f"{run.replace('64000', '64002')} != NET_MISALIGNED || {run}")
    launches = json.loads((project.folder("cce", "net") / "net.json").read_text())["plan"]["launches"]
    assert re.findall(r"(\w+)_kernel0 on 5, \d+ blocks: (.*)", "\n".join(lines)) == [
        (it["kernel"], " ".join(str(at["nbytes"] and starts[at["space"]] + at["offset"]) for at in it["arguments"]))
        for it in launches
    ]
    assert (project.build / "bundle/ascend910/net.weights").read_bytes().startswith(b"KWNW")


def test_kernels_whose_headers_declare_one_name_share_no_bundle(make):
    project = make([gather("fc", attrs={"cores": 2}), gather("fc_part")])
    project.doit("generate")
    refused = bundle.run("hexagon-v66", [project.folder("hexagon", name) for name in ("fc", "fc_part")])
    assert refused.failure == "the headers of fc and fc_part both declare fc_part; rename one of these kernels"


def test_a_kernel_that_ccec_refuses_fails(built):
    built.add_program("ccec", "echo no such intrinsic >&2; exit 1")
    built.doit(fails=True)
    assert built.result("cce", "lookup")["failure"] == "ccec failed:\nno such intrinsic"
    assert built.result("hexagon", "lookup")["status"] == "passed"


def test_exported_files_are_what_the_kernel_takes_and_gives(built):
    built.doit("export")
    folder = built.build / "export" / "ascend910" / "lookup"
    params, indices, out = json.loads((folder / "export.json").read_text())["arguments"]
    arrays = [np.fromfile(folder / item["input"], item["dtype"]) for item in (params, indices)]
    result, source = np.zeros(out["shape"], out["dtype"]), built.folder("cce", "lookup") / "lookup.cce"
    blocks = json.loads(source.with_suffix(".json").read_text())["blockDim"]
    assert kernwright.simulate(source, [*arrays, result, np.zeros(0, np.uint8)], block_dim=blocks).findings == []
    assert result.tobytes() == (folder / out["expected"]).read_bytes()
    weights = json.loads((built.build / "export/hexagon-v66/dense/export.json").read_text())["arguments"][1]
    assert (built.build / "export/hexagon-v66/dense/b.bin").stat().st_size == weights["bytes"] > 40 * 33


@pytest.mark.parametrize(
    ("dtype", "want", "tolerance", "bounds"),
    [
        ("float16", 2049.0, 3.5, (2046, 2048, 2052)),
        ("float16", 2049.5, 0.1, (2050, 2050, 2050)),
        ("float16", np.inf, np.inf, (np.inf, np.inf, np.inf)),
        ("uint8", 254.6, 1.0, (254, 255, 255)),
    ],
)
def test_exported_bounds_accept_what_the_golden_test_does(dtype, want, tolerance, bounds):
    arrays = _with_bounds(np.array([want]), np.array([tolerance]), np.dtype(dtype))
    assert tuple(arrays[name][0] for name in ("lowest", "expected", "highest")) == bounds


@needs_cmake
def test_each_kind_of_910b_kernel_has_its_own_flags_and_magic_and_a_mixed_one_has_two_halves(make):
    conv = {"shapes": {"x": [1, 16, 4, 4], "w": [16, 16, 1, 1]}, "dtypes": "float16", "targets": ["ascend910b"]}
    cube, mixed = {"name": "b_cube", "op": "conv2d", **conv}, {"name": "c_mixed", "op": "add_a_conv", **conv}
    project = make([gather("a_vector", targets=["ascend910b"]), cube, mixed])
    *objects, launch = launch_on_stand_ins(project, "ascend910b", "c_mixed_launch(AT(1), AT(2), AT(3), AT(8), AT(5))")
    assert [re.fullmatch(r"(\w{8} )?-O2 \S+arch=(\S+) .*=false( -D.*)?", line).groups() for line in objects] == [
        ("41415246 ", "dav-c220-vec", None),
        ("41494343 ", "dav-c220-cube", None),
        ("43554245 ", "dav-c220-cube", " -Dc_mixed_kernel0=c_mixed_kernel0_mix_aic"),
        (None, "dav-c220-vec", " -Dc_mixed_kernel0=c_mixed_kernel0_mix_aiv"),
    ]
    assert launch.startswith("77 to 8 on 5; c_mixed_kernel0 on 5, ")
    folder = project.folder("ascend910b", "c_mixed")
    assert {path.name for path in folder.glob("*.o")} == {"c_mixed.cube.o", "c_mixed.vector.o"}
    linkages = re.findall(r"(?m)^(\w+) .*\w\(", (folder / "c_mixed.cce").read_text())
    assert set(linkages[:-1]) == {"static"}, "the two halves must share no function"

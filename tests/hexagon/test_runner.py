"""Each fault that the runner must find, in a kernel that has only that fault."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernwright
from kernwright.generators.hexagon.builder.definitions import header, needed_by
from kernwright.runners import hexagon, toolchain
from kernwright.runners.hexagon import compiler, emulator, qemu
from kernwright.runners.launch import Buffer, Outcome, Program, Unavailable
from kernwright.targets.hexagon import CHIPS
from support import load_golden, make_entry, write_kernel

SIZE = 200
X = np.arange(SIZE, dtype=np.uint8)
COPY = "copy_bytes(out, x, 200);"
QUIET = '#pragma clang diagnostic ignored "-Wunused-function"\n#pragma clang diagnostic ignored "-Wunused-parameter"\n'
HELPERS = ["hvx", "copy_bytes", "load_unaligned", "store", "store_unaligned"]
PARAMETERS = "const uint8_t* x, uint8_t* out, uint8_t* workspace"


def head(target="hexagon-v66"):
    stems = [*HELPERS, "dma_engine_rows" if CHIPS[target].has_dma else "dma_fallback_rows"]
    return QUIET + "".join(f"{definition.text}\n" for definition in needed_by(map(header, stems)))


@pytest.fixture
def launch(tmp_path):
    def launch(text, arguments, target="hexagon-v66", blocks=1):
        program, binary = Program(tmp_path / "k.c", target, "k", blocks), tmp_path / "k.zip"
        program.source.write_text(text)
        findings = hexagon.build(program, binary)
        if not binary.exists():
            return Outcome(0, findings)
        outcome = hexagon.execute(program, binary, arguments)
        return Outcome(outcome.cost, findings + outcome.findings, outcome.details)

    return launch


@pytest.fixture
def run(launch):
    """The outcome of a body that should copy x to out, and out. With `part`, the body of each of two parts."""

    def run(body="", part=None, target="hexagon-v66", top=""):
        text = f"{head(target)}{top}\n"
        if part:
            text += f"void k_part({PARAMETERS}, int part) {{ {part} }}\n"
            body = body or "k_part(x, out, workspace, 0); k_part(x, out, workspace, 1);"
        out = np.zeros(SIZE, np.uint8)
        workspace = Buffer("workspace", np.zeros(256, np.uint8), "workspace")
        buffers = [Buffer("x", X.copy(), "input"), Buffer("out", out, "output"), workspace]
        return launch(f"{text}void k({PARAMETERS}) {{ {body} }}", buffers, target, 2 if part else 1), out

    return run


def test_a_process_serves_again_with_the_same_outcome_unless_it_has_died(tmp_path):
    shapes, dtypes = {"a": [8, 256], "b": [256, 256]}, {"a": "uint8", "b": "int8"}
    entry = make_entry("matmul", "hexagon-v73", shapes, dtypes, cores=4, memory="vtcm")
    loaded, given = kernwright.load(folder := write_kernel(entry, tmp_path)), load_golden(entry, folder)["inputs"]()

    def outcome():
        run = loaded.run(**given)
        return run.cost, run.time_us, run.findings, run.output.tobytes()

    qemu.close_idle()
    first, processes = outcome(), set(qemu._idle)
    assert outcome() == first and set(qemu._idle) == processes and processes
    for each in processes:
        each._process.kill()
        each._process.wait()
    assert outcome() == first


def test_a_kernels_globals_start_afresh_in_each_call(run):
    outcome, out = run(f"{COPY} out[0] = ++calls;", top="static int calls;")
    assert [it.severity for it in outcome.findings] == ["warning"] and out[0] == 1


def only_finding(outcome):
    (finding,) = outcome.findings
    return str(finding)


def test_a_right_kernel_has_no_finding(run):
    outcome, out = run(COPY)
    assert outcome.findings == [] and (out == X).all()
    assert outcome.details["notes"] == [] and 0 < outcome.details["code_bytes"] < 100


def test_packets_are_counted_exactly(launch):
    loop = r'__asm__("k: loop0(1f, #1000)\n 1: { r0 = #1; r1 = #2 }\n { nop; nop }:endloop0\n jumpr r31\n .globl k");'
    assert launch(loop, []).cost == 1 + 2 * 1000 + 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("store(workspace, load(x + 256));", "bounds: the kernel accesses byte 256 of x, which has 200 bytes"),
        ("workspace[0] = x[-1];", "bounds: the kernel accesses byte -1 of x"),
        ("store(workspace, load_unaligned(x + 129));", "bounds: the kernel accesses byte 256 of x"),
        ("out[-1] = 0;", "bounds: the kernel accesses byte -1 of out"),
        ("out[200] = 0;", "bounds: the kernel changes byte 200 of out, which has 200"),
        ("workspace[256] = 0;", "bounds: the kernel accesses byte 256 of workspace"),
        ("*(uint8_t*)x = 1;", "bounds: the kernel writes byte 0 of x, which is an input"),
        ("*(volatile int*)16 = 1;", "bounds: the kernel accesses address 0x10, which is in none of its arguments"),
        ("volatile char big[200000]; big[x[0]] = 1; out[0] = big[x[0]];", "bounds: the kernel uses 200,0"),
        ("volatile char big[17000]; big[x[0]] = 0; out[0] = big[x[0]];", "of stack, and a thread has 16,384"),
        ("volatile char big[9000]; big[x[0]] = 0; out[0] = big[x[0]];", "warning: bounds: 9,0"),
        ('__asm__(".word 0x7f00c000");', "warning: operand: `.word 2130755584` among the code"),
        ("out[7] += workspace[3];", "uninitialised: garbage that the kernel never wrote reaches byte 7 of out"),
        ("out[7] = workspace[3] ^ workspace[4];", "reaches byte 7 of out"),
        ("out[7] = x[200];", "reaches byte 7 of out"),
        ("volatile uint8_t local[64]; out[7] = local[x[9]];", "reaches byte 7 of out"),
        ('__asm__("vmem(%0) = v20" : : "r"(out) : "memory");', "reaches 128 bytes (the first is byte 0) of out"),
        ("*(int*)workspace = *(const int*)(x + 2);", "operand: a misaligned access to byte 2 of x"),
        ("*(short*)(workspace + x[1]) = 0;", "operand: a misaligned access to byte 1 of workspace"),
        ("if (x[1]) __builtin_trap();", "error"),
        ('__asm__("stop(r0)");', "operand: the kernel crashed"),
        ("out[0] = 1000000 / (x[1] + x[2] * 1000);", "k.c needs __hexagon_udivsi3, but a kernel is linked with no"),
        ("__builtin_memset(workspace, 0, x[9]);", "k.c needs memset"),
    ],
)
def test_a_fault_is_found(run, fault, message):
    assert message in only_finding(run(f"{COPY} {fault}")[0])


def test_the_shipped_code_links_into_a_shared_library(tmp_path):
    entry = make_entry("broadcast", "hexagon-v73", {"x": [256, 1], "out": [256, 21]}, "int16", cores=2)
    folder = write_kernel(entry, tmp_path)
    assert "static const uint8_t" in (folder / "subject.c").read_text()
    for command in (
        [*toolchain.hexagon_clang(), *compiler.shipped_flags(entry.target), "-c", "subject.c"],
        [toolchain.zig(), "ld.lld", "-shared", "-z", "defs", "subject.o"],
    ):
        subprocess.run(command, cwd=folder, check=True)


def test_unwritten_bytes_are_found(run):
    assert "never writes byte 199 of out" in only_finding(run("copy_bytes(out, x, 199);")[0])


def test_an_endless_loop_ends(run, monkeypatch):
    monkeypatch.setattr(emulator, "SECONDS", 1)
    assert "deadlock: the kernel has not returned after 1 s" in only_finding(run('for (;;) __asm__("nop");')[0])


def test_a_compilation_without_end_ends(launch, monkeypatch):
    monkeypatch.setattr(compiler, "SECONDS", 1)
    doublings = "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40))
    assert "takes more than 1 s" in only_finding(launch(f"#define A0\n{doublings}A40", []))


def test_diagnostics_have_lines(launch):
    assert only_finding(launch("void k(void) {\n  oops;\n}", [])).startswith("line 2: error: operand: use of undec")
    assert (
        only_finding(launch("\n\nvoid k(int n) {}", []))
        == "line 3: warning: operand: unused parameter 'n' [-Wunused-parameter]"
    )
    misaligned = launch("void k(char* p) {\n  *(int*)(p + 1) = 0;\n}", [Buffer("p", X.copy(), "inout")])
    assert only_finding(misaligned).startswith("line 2: error")


def test_a_missing_entry_point_is_named(launch):
    assert only_finding(launch("void other(void) {}", [])).endswith("does not define the entry point k")
    assert only_finding(launch("void k(void) {}", [], blocks=2)).endswith("does not define the entry point k_part")


def test_large_code_and_mutable_globals_are_warned_of(run):
    padding = '__asm__(".rept 4096\\n nop\\n .endr");'
    assert "bytes of code crowd the instruction cache" in only_finding(run(COPY + padding)[0])
    assert "warning: race: 4 bytes of mutable globals" in only_finding(run(f"{COPY} ++calls;", top="int calls;")[0])


def test_arguments_may_be_many_scalar_or_the_same_memory(launch):
    data = np.zeros(2, np.int32)
    shared = Buffer("data", data, "inout")
    text = "void k(int* p, int a, int b, int c, int d, int e, float f, int* q) { *p = a+b+c+d+e; q[1] = *q * f; }"
    assert launch(text, [shared, *np.int32([1, 2, 3, 4, -20]), np.float32(1.5), shared]).findings == []
    assert data.tolist() == [-10, -15]


HALVES = "copy_bytes(out + 100 * part, x + 100 * part, 100);"


def test_the_cost_of_parts_is_the_slowest(run):
    outcome, out = run(part=f'{HALVES} if (part) for (int i = 0; i < 500; ++i) __asm__("nop");')
    whole = int(outcome.details["notes"][0].split()[-1].strip(".").replace(",", ""))
    assert outcome.findings == [] and (out == X).all() and 500 < outcome.cost < whole


@pytest.mark.parametrize(
    ("part", "whole", "message"),
    [
        (HALVES + "out[0] = x[0];", "", "race: part 1: another part also writes byte 0 of out"),
        (HALVES + "workspace[5] = 1;", "", "race: part 1: another part also writes byte 5 of workspace"),
        (HALVES + "if (part) out[100] = workspace[0]; else workspace[0] = x[100];", "", "part 1: run alone, it gives"),
        ("if (part) copy_bytes(out, x, 199);", COPY, "uninitialised: no part writes byte 199 of out"),
        (HALVES + "workspace[256 * part] = 0;", COPY, "bounds: part 1: the kernel accesses byte 256 of workspace"),
        (HALVES, "k_part(x, out, workspace, 0);", "the kernel never writes 100 bytes"),
    ],
)
def test_a_fault_of_parts_is_found(run, part, whole, message):
    assert message in only_finding(run(whole, part)[0])


OPEN = "Dma dma; dma_open(&dma);"
STAGE = f"{OPEN} dma_copy(&dma, workspace, x, 200);"
UNSTAGE = "copy_bytes(out, workspace, 200);"
WAIT = "dma_wait(&dma);"
START = r'__asm__ volatile("dmstart(%0)\n %0 = dmwait" : "+r"(d) : : "memory");'
DESCRIBE = "volatile uint32_t* d = (void*)(workspace + {at}); d[0] = d[7] = 0; d[2] = (int)x; d[3] = (int)out;"
ROWS = DESCRIBE + "d[1] = {kind} << 24; d[4] = 0; d[5] = 10 << 16 | 20; d[6] = {strides};" + START
POLL = 'uint32_t status; __asm__ volatile("%0 = dmpoll" : "=r"(status) : : "memory");'


@pytest.mark.parametrize("target", ["hexagon-v66", "hexagon-v68"])
def test_copies_queue_in_one_and_two_dimensions(run, target):
    columns = "for (int at = 0; at < 20; at += 2) dma_copy_rows(&dma, workspace + at, 25, x + at, 20, 2, 10);"
    back = "dma_copy_rows(&dma, out, 20, workspace, 25, 20, 9);"
    far = "dma_copy_rows(&dma, out + 180, 70000, workspace + 225, 0, 20, 1);"
    outcome, out = run(f"{OPEN} {columns} {WAIT} {back} {far} {WAIT}", target=target)
    assert outcome.findings == [] and (out == X).all()
    assert any("DMA was modelled" in note for note in outcome.details["notes"]) == CHIPS[target].has_dma


def test_a_descriptor_that_only_a_1d_copy_could_use_is_warned_of(run):
    outcome, out = run(DESCRIBE.format(at=16) + "d[1] = 200;" + START, target="hexagon-v73")
    assert [finding.severity for finding in outcome.findings] == ["warning"] and (out == X).all()
    assert run(DESCRIBE.format(at=32) + "d[1] = 200;" + START, target="hexagon-v73")[0].findings == []


def test_a_descriptor_may_have_24_bit_fields(run):
    wide = "d[1] = 1 << 24 | 20; d[4] = 9; d[5] = 10 << 24 | 20; d[6] = 20 << 8;"
    outcome, out = run(DESCRIBE.format(at=0) + wide + START, target="hexagon-v73")
    assert outcome.findings == [] and (out == X).all()


def test_a_dma_instruction_costs_one_packet_and_disturbs_no_loop(launch):
    body = r"k: loop0(1f, #100)\n 1: r0 = dmwait\n { nop; nop }:endloop0\n jumpr r31\n .globl k"
    assert launch(f'__asm__("{body}");', [], "hexagon-v73").cost == 1 + 2 * 100 + 1


def test_polling_until_done_is_waiting(run):
    outcome, out = run(f"{STAGE} while (!(dma.queue[0].control >> 31)) {{ {POLL} }} {UNSTAGE}", target="hexagon-v68")
    assert outcome.findings == [] and (out == X).all()


@pytest.mark.parametrize(
    "body",
    [
        STAGE + UNSTAGE + WAIT,
        STAGE + POLL + UNSTAGE + WAIT,
        f"{STAGE} {WAIT} dma_copy(&dma, workspace, x, 200); {UNSTAGE} {WAIT}",
        f"{STAGE} {WAIT} dma_copy(&dma, out, workspace, 200); workspace[1] = 0; {WAIT}",
    ],
    ids=["read before the wait", "one poll", "refilled while in use", "source changed"],
)
def test_a_missing_wait_gives_a_wrong_result(run, body):
    outcome, out = run(body, target="hexagon-v68")
    assert outcome.cost and (out != X).any()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (STAGE + COPY, "race: the kernel returns while a DMA copy is under way"),
        (f"{STAGE} dma.queued = 0; dma_copy(&dma, out, x, 200); {WAIT}", "race: dmstart or dmresume while a DMA"),
        (f"{STAGE} {WAIT} dma_submit(&dma, dma.queue); {WAIT}", "is marked done already"),
        (ROWS.format(at=8, kind=1, strides="20 << 16 | 20"), "at byte 8 of workspace is not aligned to 16 bytes"),
        (ROWS.format(at=16, kind=1, strides="20 << 16 | 20"), "is 2-D, so it must be aligned to 32 bytes"),
        (ROWS.format(at=32, kind=2, strides="20 << 16 | 20"), "is neither 1-D nor 2-D"),
        (ROWS.format(at=32, kind=5, strides="20 << 16 | 20"), "asks for compression"),
        (ROWS.format(at=32, kind=1, strides="20 << 16 | 19"), "rows that are wider than one of its strides"),
        (ROWS.format(at=32, kind=1, strides="19 << 16 | 20"), "rows that are wider than one of its strides"),
        (ROWS.format(at=32, kind=1, strides="20 << 16"), "bounds: the kernel accesses byte 65,536 of x"),
        (f"{STAGE} dma_describe(&dma, out, x, 1); dma.queued = 2; dma_copy(&dma, out, x, 200);", "not the last"),
        (f"{OPEN} dma_copy(&dma, workspace, x, 257); {WAIT}", "bounds: the kernel accesses byte 256 of"),
    ],
)
def test_misuse_of_dma_is_found(run, body, message):
    assert message in only_finding(run(body, target="hexagon-v68")[0])


def test_without_qemu_a_kernel_builds_but_does_not_run(launch, monkeypatch):
    monkeypatch.setattr(toolchain, "qemu", lambda: None)
    with pytest.raises(Unavailable, match="install the package qemu-user"):
        launch("void k(void) {}", [])


def test_builds_may_race_for_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(toolchain.CACHE_SETTING, str(tmp_path / "cache"))
    program = Program(tmp_path / "k.c", "hexagon-v66", "k")
    program.source.write_text("void k(void) {}")
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda name: hexagon.build(program, tmp_path / name), "ab")) == [[], []]
    assert len(list((tmp_path / "cache").iterdir())) == 1
    assert hexagon.execute(program, tmp_path / "a", []).cost == 1

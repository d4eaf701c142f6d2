"""A network's C: the calls of its kernels, in order."""

from kernwright.generators.common.text import WIDTH, Lines, call, comment, wrapped
from kernwright.generators.host.launch import launch_signature
from kernwright.generators.host.network import decoder
from kernwright.generators.host.network.calls import CallWriter
from kernwright.generators.host.network.interface import Interface
from kernwright.generators.host.network.weights import signature

_BODY_WIDTH = WIDTH - 2
_PLACES = """\
#define WEIGHTS(offset) ((const void*)((const uint8_t*)weights + (offset)))
#define ARENA(offset) ((void*)((uint8_t*)arena + (offset)))"""
_CACHE = """
#define CACHE(offset) ((void*)((uint8_t*)cache + (offset)))"""
_LAUNCH = r"""
#define LAUNCH(kernel, ...)                                \
  do {                                                     \
    int32_t status = kernel##_launch(__VA_ARGS__, stream); \
    if (status) return status;                             \
  } while (0)"""
_IN_PARTS = r"""
#define IN_PARTS(kernel, ...)                                     \
  do {                                                            \
    const void* arguments[] = {__VA_ARGS__};                      \
    parallel_for(pool, kernel##_task, arguments, kernel##_PARTS); \
  } while (0)"""
_IN_TURN = """
static void in_turn(void* pool, void (*task)(void*, int), void* argument, int parts) {
  (void)pool;
  for (int part = 0; part < parts; ++part) task(argument, part);
}
"""


def source(interface: Interface) -> str:
    out, kernels = Lines(), dict(sorted(interface.kernels.items()))
    out.add(*comment(interface.banner), f'#include "{interface.name}.h"', "")
    if interface.is_ascend:
        out.add("// The bundle's launch.c defines these.")
        out.add(*(line for kernel in kernels.values() for line in launch_signature(kernel, ";")))
    else:
        out.add(*(f'#include "{name}.h"' for name in kernels))
    places = _PLACES + _CACHE * bool(interface.plan.decoder)
    out.add("", places + _LAUNCH * interface.is_ascend + _IN_PARTS * interface.is_parallel, "")
    for name, kernel in kernels.items():
        if interface.is_in_parts(name):
            with out.block(f"static void {name}_task(void* arguments, int part)"):
                pointers = [f"a[{place}]" for place in range(len(kernel["arguments"]) + 1)]
                out.add("void** a = (void**)arguments;", *call(f"{name}_part", [*pointers, "part"], ";", _BODY_WIDTH))
            out.add("")
    _add_check(out, interface)
    if interface.plan.decoder:
        decoder.add_passes(out, interface, interface.plan.decoder)
    _add_run(out, interface)
    if interface.is_parallel:
        out.add(_IN_TURN)
        with out.block("\n".join(interface.run_signature(""))):
            arguments = [*interface.run_parameters(), "in_turn", "NULL"]
            out.add(*call(f"return {interface.name}_run_parallel", arguments, ";", _BODY_WIDTH))
    return str(out)


def _add_check(out: Lines, interface: Interface) -> None:
    begin, refuse = signature(interface.plan, interface.kernels), f"return {interface.prefix}_WRONG_WEIGHTS;"
    fields = {"the magic word and the format": begin[:8], "the plan's digest": begin[8:24], "the size": begin[24:]}
    with out.block("\n".join(interface.check_signature(""))):
        with out.block("static const uint8_t expected[] =", "};"):
            for meaning, field in fields.items():
                out.add(f"// {meaning.capitalize()}", " ".join(f"{byte:#04x}," for byte in field))
        out.add(f"if (!weights || bytes != {interface.prefix}_WEIGHTS_BYTES) {refuse}")
        with out.block("for (size_t i = 0; i < sizeof expected; ++i)"):
            out.add(f"if (((const uint8_t*)weights)[i] != expected[i]) {refuse}")
        out.add("return 0;")
    out.add("")


def _add_run(out: Lines, interface: Interface) -> None:
    name, prefix = interface.name, interface.prefix
    with out.block("\n".join(interface.run_signature("", parallel=interface.is_parallel))):
        if interface.is_parallel and not any(interface.is_in_parts(kernel) for kernel in interface.kernels):
            out.add("(void)parallel_for, (void)pool;  // No kernel is large enough to split.")
        if not interface.is_ascend:
            out.add(f"if ({name}_check_weights(weights, {prefix}_WEIGHTS_BYTES)) return {prefix}_WRONG_WEIGHTS;")
        aligned = (it for it in interface.pointers if it != "input_ids" or interface.is_ascend)
        out.add(*wrapped(f"const void* pointers[] = {{{', '.join(aligned)}}};"))
        with out.block("for (size_t i = 0; i < sizeof pointers / sizeof *pointers; ++i)"):
            out.add(f"if ((uintptr_t)pointers[i] % {prefix}_ALIGNMENT) return {prefix}_MISALIGNED;")
        if interface.plan.decoder:
            decoder.add_choice(out, interface, interface.plan.decoder)
        else:
            calls = CallWriter(interface)
            for number, launch in enumerate(interface.plan.launches, 1):
                out.add("", *calls.lines(number, launch, _BODY_WIDTH))
        out.add("return 0;")

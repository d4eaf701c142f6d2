"""A network's C header: its functions, and the size of everything that the caller provides."""

from kernwright.generators.common.text import Lines, comment, table
from kernwright.generators.host.network.interface import Interface, quoted


def header(interface: Interface) -> str:
    plan, prefix, out = interface.plan, interface.prefix, Lines()
    ports = [*interface.inputs, *interface.outputs]
    rows = [(it.identifier, str(list(it.port.shape)), it.port.dtype, quoted(it.port.name)) for it in ports]
    if plan.decoder:
        rows = [
            ("input_ids", "[count]", "int32", "the tokens"),
            (*rows[1][:3], "the scores of the token after the last"),
        ]
    out.add(*comment(interface.banner), "//", *table([("argument", "shape", "dtype", "in the model"), *rows]))
    out.add(f"#ifndef KERNWRIGHT_{prefix}_H", f"#define KERNWRIGHT_{prefix}_H", "")
    out.add("#include <stddef.h>", "#include <stdint.h>", "")
    out.add(f"#define {prefix}_WEIGHTS_BYTES {plan.weights_bytes}", f"#define {prefix}_ARENA_BYTES {plan.arena_bytes}")
    if plan.decoder:
        out.add(
            f"#define {prefix}_CACHE_BYTES {plan.decoder.cache_bytes}",
            f"#define {prefix}_CONTEXT {plan.decoder.context}",
        )
        out.add(f"#define {prefix}_VOCABULARY {plan.outputs[0].shape[0]}")
    out.add(*(f"#define {prefix}_{it.identifier.upper()}_BYTES {it.nbytes}" for it in ports[bool(plan.decoder) :]))
    out.add(f"#define {prefix}_ALIGNMENT {interface.alignment}", "")
    out.add(f"#define {prefix}_WRONG_WEIGHTS (-1)  // They are damaged, or were packed for another plan.")
    out.add(f"#define {prefix}_MISALIGNED (-2)     // A pointer is not a multiple of {prefix}_ALIGNMENT.")
    if plan.decoder:
        out.add(f"#define {prefix}_OUT_OF_RANGE (-3)   // There is no token, or one would lie outside the context.")
    out.add("", "#ifdef __cplusplus", 'extern "C" {', "#endif", "", *_declarations(interface), "")
    out.add("#ifdef __cplusplus", "}", "#endif", "", "#endif")
    return str(out)


def _declarations(interface: Interface) -> list[str]:
    name, prefix = interface.name, interface.prefix
    check = f"Checks the size and the header of what was read from {name}.weights. Returns 0 or {prefix}_WRONG_WEIGHTS."
    memory = (
        "Tensors are row-major. The arena may hold anything, and serves one run at a time. No arguments may overlap."
    )
    if interface.is_ascend:
        checking = [check, f"Call it on the host before the upload, since {name}_run cannot read the device's memory."]
        running = [
            f"Queues the network on the stream. Returns 0, {prefix}_MISALIGNED, or the runtime's code for a launch.",
            "The pointers are to device memory. Leave 32 readable bytes after each input and output.",
            "The bytes from an output's end to the next multiple of 32 may be written back unchanged.",
        ]
    else:
        checking = [check]
        running = [f"Runs the network on this thread. Returns 0, {prefix}_WRONG_WEIGHTS or {prefix}_MISALIGNED."]
    if interface.plan.decoder:
        running += [
            "It takes `count` tokens, the first of them at `position`. The cache must hold all those before it.",
            f"If they would pass {prefix}_CONTEXT, it returns {prefix}_OUT_OF_RANGE and writes nothing.",
            "The cache may hold anything at first. To go back, give an earlier position.",
            *[f"`input_ids` is exempt from {prefix}_ALIGNMENT."] * (not interface.is_ascend),
        ]
    lines = [*comment(checking), *interface.check_signature(";"), ""]
    lines += [*comment([*running, memory]), *interface.run_signature(";")]
    if interface.is_parallel:
        lines += [
            "",
            "// Must call task(argument, part) once for each part from 0 to parts - 1, in any order or all at once,",
            f"// and return when all have returned. There are at most {interface.plan.entry.cores} parts.",
            f"typedef void (*{name}_parallel_for)(void* pool, void (*task)(void*, int), void* argument, int parts);",
            "",
            f"// The same as {name}_run, on the caller's threads. `pool` is only passed on to `parallel_for`.",
            *interface.run_signature(";", parallel=True),
        ]
    return lines

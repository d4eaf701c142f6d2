"""A Hexagon bundle has a static library, one header, and CMake targets."""

import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from kernwright.runners import toolchain
from kernwright.runners.hexagon import assembly, floats
from kernwright.runners.hexagon.compiler import shipped_flags
from kernwright.targets.hexagon import CHIPS
from kernwright.tasks.steps.in_worker.bundle import Kernels, filled, headers, is_network

_LIBRARY = "libkernels.a"
_QEMU_LIBRARY = "libkernels-qemu.a"
"""The same code with its float diverted to the runner's model. A bundle without float does not have it."""


def bundle(target: str, kernels: Kernels) -> dict[str, bytes]:
    sources = "\n".join(f"  src/{metadata['source']}" for metadata in kernels.values())
    return {
        **_libraries(target, kernels),
        "include/kernels.h": filled("hexagon.h", target, headers=headers(kernels)),
        "CMakeLists.txt": filled("hexagon.cmake", target, sources=sources, flags=" ".join(CHIPS[target].flags)),
    }


def _libraries(target: str, kernels: Kernels) -> dict[str, bytes]:
    """Compile the sources with the flags that verification used, so that the code is the same."""
    clang = [*toolchain.hexagon_clang(), *shipped_flags(target), "-w"]
    includes = [word for folder in kernels for word in ("-iquote", str(folder.resolve()))]
    listings = {
        folder.name: subprocess.check_output(
            [*clang, *(includes if is_network(it) else ()), "-S", "-o", "-", folder.resolve() / it["source"]]
        )
        for folder, it in kernels.items()
    }
    libraries = {_LIBRARY: _archive(clang, listings)}
    parsed = {name: list(assembly.parse(listing.decode("latin-1"))) for name, listing in listings.items()}
    if diverted := {name: assembly.listing(floats.diverted(it)) for name, it in parsed.items() if floats.has_float(it)}:
        libraries[_QEMU_LIBRARY] = _archive(clang, listings | diverted)
    return libraries


def _archive(clang: list[str], listings: Mapping[str, bytes]) -> bytes:
    with TemporaryDirectory(prefix="kernwright-") as scratch:
        for name, listing in listings.items():
            Path(scratch, f"{name}.s").write_bytes(listing)
            # The assembler would warn of each `.cur` load whose user has been diverted.
            subprocess.run([*clang, "-Wa,--no-warn", "-c", f"{name}.s"], cwd=scratch, check=True)
        objects = [f"{name}.o" for name in listings]
        subprocess.run([toolchain.zig(), "ar", "--format=gnu", "rcsD", _LIBRARY, *objects], cwd=scratch, check=True)
        return Path(scratch, _LIBRARY).read_bytes()

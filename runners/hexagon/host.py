"""A network's C for Hexagon is compiled as a bundle compiles it, and runs under qemu."""

from kernwright.runners import toolchain
from kernwright.runners.hexagon import qemu
from kernwright.runners.hexagon.compiler import shipped_flags
from kernwright.runners.launch import HostTools


def host_tools(target: str) -> HostTools:
    return HostTools([*toolchain.hexagon_clang(), *shipped_flags(target)], ["-z", "norelro"], qemu.command())

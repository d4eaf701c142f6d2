"""qemu processes that serve one call after another. Translating a kernel takes qemu longer than most calls do."""

import atexit
import os
import re
import resource
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock, Timer

from kernwright.runners import toolchain
from kernwright.runners.hexagon.process import WALL_FACTOR
from kernwright.runners.launch import Unavailable

_MOST_IDLE = 36
"""This covers a layer of a network, with three executables for each of its kernels."""


def command() -> tuple[str, ...]:
    qemu = toolchain.qemu()
    if qemu is None:
        raise Unavailable(
            "there is no qemu-hexagon to run Hexagon kernels: install the package qemu-user (7.2 or later), "
            f"or name the program in {toolchain.QEMU_SETTING}"
        )
    return _command_for(str(Path(qemu).absolute()))


@cache
def _command_for(qemu: str) -> tuple[str, ...]:
    """qemu refuses an executable for a chip that it does not know, unless it is told to be one that it does."""
    banner = subprocess.run([qemu, "--version"], capture_output=True, text=True, check=False).stdout
    version = re.search(r"version (\d+)\.(\d+)", banner)
    if version is None:
        raise Unavailable(f"{qemu} does not run as qemu-hexagon does; install the package qemu-user (7.2 or later)")
    return qemu, "-cpu", "v67" if tuple(map(int, version.groups())) < (8, 1) else "v73"


class Qemu:
    """A running executable, which waits for requests on its standard input."""

    def __init__(self, executable: bytes) -> None:
        self.executable, self.is_reusable = executable, False
        self._log = TemporaryFile()  # noqa: SIM115
        with os.fdopen(os.memfd_create("kernel"), "wb") as file:
            file.write(executable)
            file.flush()
            self._process = subprocess.Popen(
                [*command(), f"/proc/self/fd/{file.fileno()}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                pass_fds=[file.fileno()],
            )
        assert self._process.stdin and self._process.stdout
        self.requests, self.replies = self._process.stdin, self._process.stdout
        resource.prlimit(self._process.pid, resource.RLIMIT_CORE, (0, 0))

    @contextmanager
    def limited(self, seconds: int) -> Iterator[None]:
        """End the process once it has had so much more processor time, or has slept for many times as long."""
        pid, hard = self._process.pid, resource.getrlimit(resource.RLIMIT_CPU)[1]
        ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))
        soft = -(-ticks // os.sysconf("SC_CLK_TCK")) + seconds
        resource.prlimit(pid, resource.RLIMIT_CPU, (soft if hard == resource.RLIM_INFINITY else min(soft, hard), hard))
        watchdog = Timer(seconds * WALL_FACTOR, self._process.send_signal, [signal.SIGXCPU])
        watchdog.start()
        try:
            yield
        finally:
            watchdog.cancel()

    @property
    def is_alive(self) -> bool:
        """An interrupt at the terminal also ends the idle processes."""
        return self._process.poll() is None

    def ending(self) -> tuple[int, str]:
        """Return the exit status and the messages of a process that has stopped answering."""
        status = self._process.wait()
        self._log.seek(0)
        return status, self._log.read().decode(errors="replace").strip()

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._log, self._process:
            pass


_idle: list[Qemu] = []
_lock = Lock()
os.register_at_fork(after_in_child=_idle.clear)  # The parent still uses them.


@contextmanager
def running(executable: bytes) -> Iterator[Qemu]:
    """Lend a process. It serves again only if the borrower then marks it as reusable."""
    with _lock:
        qemu = next((each for each in _idle if each.executable == executable and each.is_alive), None)
        if qemu:
            _idle.remove(qemu)
    qemu = qemu or Qemu(executable)
    qemu.is_reusable = False
    try:
        yield qemu
    finally:
        with _lock:
            if qemu.is_reusable:
                _idle.append(qemu)
            else:
                qemu.close()
            if len(_idle) > _MOST_IDLE:
                _idle.pop(0).close()


@atexit.register
def close_idle() -> None:
    with _lock:
        while _idle:
            _idle.pop().close()

"""Runs a tool under limits on its processor time and memory."""

import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

WALL_FACTOR = 10
"""The limit is on processor time, which a busy machine does not stretch. A timeout ends a sleeping process."""


def run_limited(command: Sequence[str], folder: Path, seconds: int, memory_bytes: int | None = None) -> tuple[int, str]:
    """Return the command's exit status and its stderr, or raise TimeoutError if it does not end in time."""
    memory = f"ulimit -v {memory_bytes // 1024} 2>/dev/null; " if memory_bytes else ""
    script = f'ulimit -c 0; ulimit -S -t {seconds}; {memory}exec "$@"'
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", script, "sh", *command],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=seconds * WALL_FACTOR,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    if done.returncode == -signal.SIGXCPU:
        raise TimeoutError
    return done.returncode, done.stderr.decode(errors="replace").strip()

"""The worker processes. doit's own would hang it by dying, and would go on writing after it was killed."""

import errno
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import IO, Any, cast

_ENDING_SECONDS = 5
_ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1")
"""Libraries in a worker use one thread, since each core has a worker already."""


class WorkerFailed(Exception):
    """A worker's function raised an exception, or its process died."""


class Workers:
    """A pool with one process for each thread that asks. The process is kept for that thread's next call."""

    def __init__(self) -> None:
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._busy: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def run(self, module: str, arguments: tuple[Any, ...]) -> Any:
        """Call `run` of `module` in a worker. Raise WorkerFailed, an OSError for a full disk, or InterruptedError."""
        self._busy.add(process := self._process())
        try:
            _send(cast(IO[bytes], process.stdin), (module, arguments))
            answer = pickle.load(cast(IO[bytes], process.stdout))
        except (EOFError, BrokenPipeError, pickle.UnpicklingError, ValueError):  # The last means that it was closed.
            with suppress(BrokenPipeError), self._processes.pop(threading.get_ident()):
                pass  # Leaving the block closes the pipes.
            status = process.wait()
            if status == -signal.SIGINT or self._closed:
                raise InterruptedError("interrupted") from None
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise WorkerFailed(f"the worker process died ({cause}); the machine may have run out of memory") from None
        self._busy.remove(process)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        """An idle worker ends of itself, so that it first ends the emulators that it keeps."""
        self._closed = True
        for process in list(self._processes.values()):
            if process in self._busy:
                process.kill()
            else:
                with suppress(BrokenPipeError):
                    cast(IO[bytes], process.stdin).close()
        for process in list(self._processes.values()):
            with suppress(subprocess.TimeoutExpired):
                process.wait(_ENDING_SECONDS)
            process.kill()
            process.wait()

    def _process(self) -> subprocess.Popen[bytes]:
        thread = threading.get_ident()
        if thread not in self._processes:
            # -P keeps the user's folder off the path, where a file of theirs could stand in for a library.
            command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
            self._processes[thread] = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | _ONE_THREAD
            )
        return self._processes[thread]


def run_each(module: str, calls: Sequence[tuple[Any, ...]], cores: int) -> list[Any]:
    """Make the calls side by side, in workers that end afterwards. A call that fails gives its WorkerFailed."""
    if not calls:
        return []
    from concurrent.futures import ThreadPoolExecutor

    workers, threads = Workers(), ThreadPoolExecutor(cores)

    def answer(arguments: tuple[Any, ...]) -> Any:
        try:
            return workers.run(module, arguments)
        except WorkerFailed as failure:
            return failure

    try:
        return list(threads.map(answer, calls))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        workers.close()


def serve() -> None:
    """Answer requests as a worker, until the build ends in any way and so closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Nothing that a step starts or prints may touch the pipes.
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError), requests, answers:
        while True:
            _send(answers, _answer(*pickle.load(requests)))


def _answer(module: str, arguments: tuple[Any, ...]) -> object:
    try:
        return import_module(module).run(*arguments)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return error
        return WorkerFailed(traceback.format_exc().rstrip())


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()

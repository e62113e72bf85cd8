"""CPU time, wall time and peak memory of a whole process and its children. Needs Linux or macOS."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median

# Users have none of these set, but a shell or a test run may.
_UNSET = ("MLCHECK_JOBS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")
_OFFLINE = {"ORT_DISABLE_TELEMETRY": "1", "POLYGRAPHY_AUTOINSTALL_DEPS": "0"}

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    megabytes: float
    """The peak of the largest single process."""


def measure(commands: dict[str, Command], repeats: int) -> dict[str, Cost]:
    """The median of each figure. The commands take turns, so that a busy moment affects them alike."""
    runs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            runs[name].append(_run(command))
    return {name: Cost(*map(median, zip(*map(astuple, costs), strict=True))) for name, costs in runs.items()}


def _run(command: Command) -> Cost:
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET} | _OFFLINE
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read().decode(errors="replace")
    # `inspect` and `check` exit with 1 on a broken model, and so does Python on a traceback.
    if process.returncode not in (0, 1) or "Traceback" in output or "failed: " in output:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{output[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))

"""Times contenders side by side: each in its own process, in turns, with the others frozen.

A contender is a function in a benchmark's file. It sets itself up and returns the call to time,
whose result is an array or a mapping of arrays.
"""

import importlib
import math
import os
import pickle
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

THREADS = int(os.environ.get("CNNSCOPE_BENCH_THREADS", "2"))
ROOT = Path(__file__).resolve().parents[1]
PROGRAM = ROOT / "build" / "cnnscope"
CACHE = Path(os.environ.get("CNNSCOPE_BENCH_CACHE", ROOT / "build-bench"))
TORCH_PYTHON = os.environ.get("CNNSCOPE_TORCH_PYTHON", str(ROOT / ".venv-torch/bin/python"))
SAMPLES = 4096


class Contender:
    """A worker process, which is frozen except while it answers."""

    def __init__(self, python: str, environment: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            [python, "-X", "faulthandler", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | {"OMP_NUM_THREADS": str(THREADS), "TF_CPP_MIN_LOG_LEVEL": "3", **environment},
        )

    def set_up(self, function: str, *arguments: object) -> dict[str, Any]:
        """`function` is "module.name". Returns samples of its result, or none if it sits out."""
        samples: dict[str, Any] = self._ask(function, arguments)
        return samples

    def time(self, seconds: float, warm_up: bool = True) -> list[float]:
        times: list[float] = self._ask(None, (seconds, warm_up))
        return times

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _ask(self, *request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        self._process.send_signal(signal.SIGCONT)
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        try:
            answer = pickle.load(self._process.stdout)
        except EOFError:
            sys.exit(f"a contender ended with status {self._process.wait()} during {request}")
        self._process.send_signal(signal.SIGSTOP)
        if isinstance(answer, Exception):
            raise answer
        return answer


def start(stack: ExitStack, python: str = sys.executable, **environment: str) -> Contender:
    contender = Contender(python, environment)
    stack.callback(contender.close)
    return contender


def check(got: Mapping[str, Any], want: Mapping[str, Any], tolerance: float = 5e-4) -> None:
    """Every array that both sides have must agree, within `tolerance` of its peak."""
    common = got.keys() & want.keys()
    assert common, "the two sides have no result in common"
    for name in common:
        a, b = np.array(got[name]), np.array(want[name])
        error = np.abs(a - b).max(initial=0) / max(np.abs(b).max(initial=0), 1e-2)
        assert error <= tolerance, f"{name} is off by {error:.1e} of its peak"


def race(
    contenders: Mapping[str, Contender], rounds: int = 15, seconds: float = 0.08
) -> dict[str, float]:
    """Each contender's median time, in seconds."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            times[name] += contender.time(seconds)
    return {name: statistics.median(values) for name, values in times.items()}


def race_commands(
    commands: Mapping[str, Sequence[object]], rounds: int = 3, check: Callable[[], object] = dict
) -> dict[str, float]:
    """Each command's median time as a whole process. Quick ones run more often.

    `check` looks at what they wrote, after the first round.
    """
    times: dict[str, list[float]] = {name: [] for name in commands}
    for finished in range(rounds):
        if finished == 1:
            check()
        for name, command in commands.items():
            stop = time.perf_counter() + 0.7
            while (begin := time.perf_counter()) < stop:
                subprocess.run([str(word) for word in command], check=True, capture_output=True)
                times[name].append(time.perf_counter() - begin)
    return {name: statistics.median(values) for name, values in times.items()}


def machine_limits() -> tuple[float, float]:
    """The operations, and the bytes read and written, in a second on THREADS threads."""
    command = [str(PROGRAM.with_name("cnnscope_bench")), "--limits"]
    # A shared host can halve the speed for a second or two.
    tries = [subprocess.check_output(command, text=True).split() for _ in range(15)]
    flops, bandwidth = np.array(tries, float).max(axis=0)
    return float(flops), float(bandwidth)


def geometric_mean(values: Iterable[float]) -> float:
    return math.exp(statistics.fmean(map(math.log, values)))


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*("---" for _ in columns))


def row(*cells: object) -> None:
    """One line of a Markdown table."""
    texts = (
        f"{c:.{0 if c >= 100 else 1 if c >= 10 else 2 if c >= 0.2 else 3}f}"
        if isinstance(c, float)
        else str(c)
        for c in cells
    )
    print("| " + " | ".join(texts) + " |", flush=True)


def _samples(result: Any) -> dict[str, list[float]]:
    arrays = result if isinstance(result, Mapping) else {"": result}
    samples = {}
    for name, values in arrays.items():
        array = np.asarray(values)
        where = np.random.default_rng(0).integers(0, max(array.size, 1), min(array.size, SAMPLES))
        samples[name] = array.flat[where].astype(float).tolist()
    return samples


def _timed(call: Callable[[], Any], seconds: float, warm_up: bool) -> list[float]:
    if warm_up:
        call()  # The other contenders have emptied the caches.
    times: list[float] = []
    stop = time.perf_counter() + seconds
    while not times or time.perf_counter() < stop:
        begin = time.perf_counter()
        call()
        times.append(time.perf_counter() - begin)
    return times


def _serve() -> None:
    # Libraries may print, so answers get the pipe to themselves.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    call: Callable[[], Any] = dict
    while True:
        function, arguments = pickle.load(sys.stdin.buffer)
        answer: object
        try:
            if function is None:
                answer = _timed(call, *arguments)
            else:
                module, name = function.split(".")
                call = dict  # Frees the last one first.
                call = getattr(importlib.import_module(module), name)(*arguments)
                answer = _samples(call()) if call else {}
        except Exception as error:
            answer = RuntimeError(f"{function}: {error!r}")
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()

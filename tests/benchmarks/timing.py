"""Time a call in a process of its own, on Linux."""

import multiprocessing
import time
import warnings
from pathlib import Path
from typing import NamedTuple


class Figure(NamedTuple):
    seconds: float
    residual: object = None
    megabytes: float = 0.0
    capped: bool = False

    def __str__(self):
        if self.capped:
            return f"over {self.seconds:.0f} s"
        time = f"{self.seconds:.3g} s" if self.seconds >= 1 else f"{1e3 * self.seconds:.3g} ms"
        residual = f", {self.residual:.0e}" if isinstance(self.residual, float) else ""
        return f"{time}{residual}" + f", {self.megabytes:.0f} MB" * bool(self.megabytes)


def _measure_here(pipe, prepare, arguments):
    warnings.simplefilter("ignore")  # the table shows what the rivals warn of
    call, times = prepare(*arguments), []
    pipe.send("ready")
    while len(times) < 5 and sum(times) < 3:
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
        # Unlike getrusage, this does not inherit the parent's peak.
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3
        pipe.send(Figure(min(times), result if isinstance(result, float) else None, peak))
        del result


def measure(prepare, *arguments, cap=None):
    context = multiprocessing.get_context("spawn")
    mine, theirs = context.Pipe()
    process = context.Process(target=_measure_here, args=(theirs, prepare, arguments))
    process.start()
    theirs.close()
    mine.recv()
    if not mine.poll(cap):
        process.kill()
        return Figure(cap, capped=True)
    figure = mine.recv()
    process.join()
    while process.exitcode == 0:
        try:
            figure = mine.recv()
        except EOFError:
            break
    return figure

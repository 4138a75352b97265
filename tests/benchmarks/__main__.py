"""Print the benchmark tables.

Each figure comes from a process of its own, run alone: the best time of up to five calls, the
residual a round, and the process's peak memory. A peer that is not installed is left out.
"""

import argparse
import importlib.util
import math
import subprocess
import sys
import time
from statistics import geometric_mean

from tests.benchmarks import bus_engines, calls, proofs, rivals, waits, workloads
from tests.benchmarks.timing import Figure, measure


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def ratio(theirs, mine):
    times = theirs.seconds / mine.seconds
    return f"{'over ' * theirs.capped}{times:.{2 if times < 10 else 0}f}×"


def decision_processes(seed):
    for side, horizon in ((5, 20), (16, 50), (32, 100)):
        for components, name in ((8, "8 features"), (0, "one-hot")):
            yield (
                f"{side}×{side}, T={horizon}, {name}",
                workloads.grid(side, horizon, components, seed),
            )
    yield "dense 200×10, T=100, 20 features", workloads.dense(200, 10, 100, 20, seed)


def baseline(seed):
    header("work", "kelly_cvx", "NumPy and L-BFGS-B", "ratio")
    ratios = []
    for name, work in [
        *decision_processes(seed),
        ("5 signals, T=5,000", workloads.dense(5, 3, 5000, 3, seed)),
    ]:
        mine, theirs = measure(rivals.ours, work), measure(rivals.careful, work)
        ratios.append(theirs.seconds / mine.seconds)
        row(name, mine, theirs, ratio(theirs, mine))
    row("geometric mean", "", "", f"{geometric_mean(ratios):.2f}×")


def peers(seed):
    names = [name for name in ("imitation", "econirl") if importlib.util.find_spec(name)]
    if not names:
        return
    header("work", "kelly_cvx", *names, "ratio to the faster")
    ratios = []
    for name, work in decision_processes(seed):
        mine = measure(rivals.ours, work)
        cap = min(max(40, 200 * mine.seconds), 90)
        theirs = [measure(getattr(rivals, peer), work, cap=cap) for peer in names]
        fastest = min(theirs, key=lambda figure: figure.seconds)
        ratios.append(fastest.seconds / mine.seconds)
        row(name, mine, *theirs, ratio(fastest, mine))
    row("geometric mean, at least", "", *[""] * len(names), f"{geometric_mean(ratios):.0f}×")


def buses(seed):
    if importlib.util.find_spec("econirl"):
        header("work", "kelly_cvx", "econirl", "ratio")
        mine, theirs = measure(bus_engines.ours), measure(bus_engines.nested_fixed_point)
        row("Rust's buses, group 4", mine, theirs, ratio(theirs, mine))


def _start_up(code):
    def run():
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True)
        return time.perf_counter() - started

    return Figure(min(run() for _ in range(5)))


def cvxpy(seed):
    header("work", "kelly_cvx", "against", "its figure", "ratio")
    binary = {horizon: workloads.dense(2, 2, horizon, 1, seed) for horizon in (6, 7)}
    for name, work, ours, against, rival in [
        (
            "dual, 20 states, T=1,000",
            workloads.dense(20, 3, 1000, 4, seed),
            (rivals.ours,),
            "occupancy in CVXPY",
            rivals.occupancy_in_cvxpy,
        ),
        (
            "primal, binary, T=6",
            binary[6],
            (rivals.ours, "primal"),
            "CVXPY in loops",
            rivals.tables_in_loops,
        ),
        (
            "primal, binary, T=7",
            binary[7],
            (rivals.ours, "primal"),
            "vectorised, unpolished",
            rivals.tables_in_cvxpy,
        ),
        (
            "dual with cash, 38,000 events",
            rivals.book(38_000, seed),
            (rivals.ours_on_a_book,),
            "vectorised CVXPY",
            rivals.book_in_cvxpy,
        ),
    ]:
        mine, theirs = measure(ours[0], work, *ours[1:]), measure(rival, work, cap=120)
        row(name, mine, against, theirs, ratio(theirs, mine))
    mine = _start_up("import kelly_cvx as kc; kc.solve(kc.catalog.get('horse_race').problem)")
    theirs = _start_up("import cvxpy")
    row("import and a first solve", mine, "import cvxpy", theirs, ratio(theirs, mine))


def neighbours(seed):
    header("work", "kelly_cvx", "against", "its figure", "ratio")
    for name, call, *against in waits.cases(seed):
        mine, theirs = measure(*call), against and measure(*against[1], cap=120)
        row(name, mine, *([against[0], theirs, ratio(theirs, mine)] if against else [""] * 3))


def proof(seed):
    header("cells", "fair odds, 30 digits", "fair odds, 100 digits", "5% margin")
    for size in ((2, 2, 3), (4, 3, 25), (10, 4, 50), (10, 4, 250)):
        books = ((0, 30), (0, 100), (0.05, 30))
        figures = (measure(proofs.proving, *size, *book, seed) for book in books)
        row(f"{math.prod(size):,}", *(Figure(*figure[:2]) for figure in figures))


def large(seed):
    header("model", "kelly_cvx")
    for name, (prepare, *arguments) in calls.LARGE.items():
        row(name, measure(prepare, *arguments, seed))


def others(seed):
    header("call", "fair odds", "ten times the size", "5% margin", "ten times the size")
    for name in calls.WITH_A_BOOK:
        sizes = ((times, margin, seed) for margin in (0, 0.05) for times in (1, 10))
        row(name, *(Figure(measure(calls.with_a_book, name, *size).seconds) for size in sizes))
    header("call", "at that size", "ten times the size")
    for name, prepare in calls.WITHOUT_A_BOOK.items():
        row(name, *(Figure(measure(prepare, times, seed).seconds) for times in (1, 10)))


if __name__ == "__main__":
    tables = (baseline, peers, buses, cvxpy, neighbours, proof, large, others)
    sections = {table.__name__: table for table in tables}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    for section in options.sections or sections:
        sections[section](options.seed)

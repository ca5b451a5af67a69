"""Whether results got better or worse than the figures in gate.json: python benchmarks/gate.py [CASE ...]

It exits with 1 if any got worse. Cases whose data is not at hand are skipped, unless they were named.
"""

import argparse
import sys
import textwrap
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from fnmatch import fnmatch
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from queue import SimpleQueue

import gate_figures
from gate_figures import BETTER, CHANGED, WORSE

STORED = Path(__file__).with_name("gate.json")
Outcome = tuple[dict, str]  # a case's figures, and a remark


def in_workers(run: Callable[[str], Outcome], names: list[str], count: int) -> Iterator[Outcome]:
    """In the order of `names`. Each worker is a pool of its own, so that one that dies takes no other case with it."""
    new_worker, idle = partial(ProcessPoolExecutor, 1, get_context("spawn")), SimpleQueue()
    for _ in range(count):
        idle.put(new_worker())

    def attempt(name: str) -> Outcome:
        worker = idle.get()
        try:
            return worker.submit(run, name).result()
        except BrokenProcessPool:
            worker = new_worker()
            return {"outcome": "crashed"}, "Its process died."
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(count) as threads:
        yield from threads.map(attempt, names)
    for _ in range(count):
        idle.get().shutdown()


def report(names: list[str], outcomes: Iterator[Outcome], stored: dict[str, dict]) -> tuple[dict[str, dict], bool]:
    """Prints each case as it ends, and then the counts. Gives the new figures, and whether any is worse."""
    found, moved = {}, {verdict: set() for verdict in (BETTER, CHANGED, WORSE)}
    for name, (figures, remark) in zip(names, outcomes, strict=True):
        found[name] = figures
        print(f"{name}: {figures['outcome']}, {textwrap.indent(remark, '    ').lstrip()}")
        new = gate_figures.Change(CHANGED, "outcome", "not stored", figures["outcome"])
        for change in gate_figures.changes(stored[name], figures) if name in stored else [new]:
            moved[change.verdict].add(name)
            print(f"  {change}")
        sys.stdout.flush()
    print(f"\nas stored: {len(set(names).difference(*moved.values()))} of {len(names)} cases")
    for verdict, cases in moved.items():
        if cases:
            print(f"{verdict}: {', '.join(sorted(cases))}")
    return found, bool(moved[WORSE])


def main() -> int:
    import gate_cases  # loads torch, which the rest of this file does without

    cases = gate_cases.CASES
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Cases: {', '.join(cases)}")
    parser.add_argument("patterns", nargs="*", metavar="CASE", help="a name, or a pattern such as 'real-*'")
    parser.add_argument("--short", action="store_true", help="only the few cases that CI runs")
    parser.add_argument("--update", action="store_true", help="store the new figures of the cases that ran")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the results there, replacing earlier ones")
    parser.add_argument("--reuse", type=Path, metavar="FOLDER", help="score the results there, and add those missing")
    parser.add_argument("--workers", type=int, default=2, help="processes, of one thread each")
    arguments = parser.parse_args()
    if arguments.keep and arguments.reuse:
        parser.error("give either --keep or --reuse")
    if arguments.workers < 1:
        parser.error("--workers must be at least 1")

    patterns = [*arguments.patterns, *(gate_cases.SHORT if arguments.short else ())]
    if unknown := [pattern for pattern in patterns if not any(fnmatch(name, pattern) for name in cases)]:
        parser.error(f"no such case: {', '.join(unknown)}. --help lists them")
    names = [name for name in cases if any(fnmatch(name, pattern) for pattern in patterns or ["*"])]
    lacking = [name for name in names if cases[name].needs and not cases[name].needs.exists()]
    if lacking and patterns:
        parser.error(f"{lacking[0]} needs {cases[lacking[0]].needs}")
    names = [name for name in names if name not in lacking]

    stored, folder = gate_figures.load(STORED), arguments.keep or arguments.reuse
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    run = partial(gate_cases.run, folder=folder, reuse=bool(arguments.reuse))
    found, lost = report(names, in_workers(run, names, arguments.workers), stored)
    if lacking:
        print(f"Skipped, for lack of their data: {', '.join(lacking)}")
    if arguments.update:
        figures = stored | found
        gate_figures.store(STORED, {name: figures[name] for name in cases if name in figures})
        print(f"Stored in {STORED}.")
        return 0
    return int(lost)


if __name__ == "__main__":
    sys.exit(main())

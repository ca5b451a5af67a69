"""One FFT in each lane of a vector, in place, for sizes 2^a 3^b 5^c.

`scatter` leaves its output in digit-reversed order, and `gather` takes its input so. Rows are looked up in
`output_order`, and never moved. Both are e^{+i} transforms; the other sign comes from conjugating.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from napari_fpm.physics.lanes.simd import ROW, butterfly, compiled, pair, store

RADICES = 2, 3, 4, 5, 6, 8  # a larger one spills the registers


class Plan(NamedTuple):
    size: int
    passes: np.ndarray  # (pass, [radix, rows between a butterfly's inputs, start of its roots])
    roots: np.ndarray  # interleaved, by (pass, butterfly within a block, input after the first)


@cache
def _radices(size: int) -> tuple[int, ...]:
    """The fewest, and of those the most even."""
    ways = [(*_radices(size // radix), radix) for radix in RADICES if size % radix == 0]
    if size > 1 and not ways:
        raise ValueError(f"{size} is not a product of twos, threes and fives")
    return tuple(sorted(min(ways, key=lambda way: (len(way), sum(way)), default=())))


@lru_cache
def plan(size: int) -> Plan:
    passes, roots, span = [], np.zeros(0), size
    for radix in _radices(size):
        span //= radix
        passes.append((radix, span, 2 * len(roots)))
        roots = np.r_[roots, np.exp(2j * np.pi * np.outer(range(span), range(1, radix)) / (span * radix)).ravel()]
    return Plan(size, np.array(passes), roots.astype(np.complex64).view(np.float32))


def output_order(size: int) -> np.ndarray:
    """The row in which each output of `scatter` ends up."""
    index, row = np.arange(size), np.zeros(size, np.intp)
    for radix, span, _ in plan(size).passes:
        row += index % radix * span
        index = index // radix
    return row


@compiled
def clear(data: np.ndarray, origin: int, first: int, stop: int) -> None:
    """Zero the rows from `first` up to `stop`."""
    for row in range(first, stop):
        store(data, origin + row * ROW, pair(0.0, 0.0))


def _pass(twiddle: str) -> Callable:
    def run(data: np.ndarray, origin: int, plan: Plan, number: int) -> None:
        radix, span, first = plan.passes[number, 0], plan.passes[number, 1], plan.passes[number, 2]
        gap, roots, block = span * ROW, plan.roots, origin
        while block < origin + plan.size * ROW:
            for k in range(span):
                at, root = block + k * ROW, first + 2 * k * (radix - 1)
                if radix == 8:
                    butterfly(data, at, gap, roots, root, 8, twiddle)
                elif radix == 6:
                    butterfly(data, at, gap, roots, root, 6, twiddle)
                elif radix == 5:
                    butterfly(data, at, gap, roots, root, 5, twiddle)
                elif radix == 4:
                    butterfly(data, at, gap, roots, root, 4, twiddle)
                elif radix == 3:
                    butterfly(data, at, gap, roots, root, 3, twiddle)
                else:
                    butterfly(data, at, gap, roots, root, 2, twiddle)
            block += radix * gap

    return compiled(run)


_spreading, _joining, _innermost = map(_pass, ("after", "before", "never"))


@compiled
def scatter(data: np.ndarray, origin: int, plan: Plan) -> None:
    """Decimation in frequency over the `plan.size` rows that start at `origin`."""
    last = len(plan.passes) - 1
    for number in range(last):
        _spreading(data, origin, plan, number)
    _innermost(data, origin, plan, last)


@compiled
def gather(data: np.ndarray, origin: int, plan: Plan) -> None:
    """Decimation in time: the same passes, backwards."""
    last = len(plan.passes) - 1
    _innermost(data, origin, plan, last)
    for number in range(last - 1, -1, -1):
        _joining(data, origin, plan, number)

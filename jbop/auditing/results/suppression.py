"""Which groups to withhold, so that no sum or difference of the others gives a small one away.

A group is a vector over the *cells*, the combinations of one label from every column. Its size and its sums are linear
in that vector, so it can be worked out exactly if it lies in the span of the groups that are shown.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, cycle, islice
from typing import TypeAlias

import numpy as np
from scipy import sparse

from jbop.auditing.inputs.cells import Cells
from jbop.auditing.inputs.labels import Label, Labels

GroupKey: TypeAlias = frozenset[tuple[str, Label]]
"""A group's label in each of its columns."""
Sizes: TypeAlias = Mapping[GroupKey, int | None]
"""None for a group that must stay hidden whatever its size."""

EVERYONE: GroupKey = frozenset()

_MOST_OPERATIONS = 1e10
_LEAST_CELLS = 2000
_CELLS_PER_GROUP = 4
_MOST_ATTEMPTS = 20
_ROUNDING = 1e-7


def withheld_groups(sizes: Sizes, min_cell: int, cells: Cells | None) -> set[GroupKey]:
    """The small groups, and the others that must go with them. `sizes` includes `EVERYONE`; the largest are kept.

    `cells` is a sample of those that have rows. Without one, any cell whose groups all have rows is taken to have some.
    """
    small = [key for key, n in sizes.items() if n is None or n < min_cell]
    if not small:
        return set()
    secrets = [[key] for key in small] + list(_small_remainders(sizes, small, min_cell))
    large = [key for key, n in sizes.items() if n is not None and n >= min_cell]
    large.sort(key=lambda key: (-(sizes[key] or 0), len(key)))
    if len({_columns_of(key) for key in sizes if key}) > 1:
        return sizes.keys() - _showable(list(sizes), large, secrets, cells)
    # Groups that share no rows can only be subtracted from all rows.
    is_exposed = any(len(secret) == len(small) for secret in secrets)
    return {*small, *large[-1:]} if is_exposed else set(small)


def _columns_of(key: GroupKey) -> frozenset[str]:
    return frozenset(name for name, _ in key)


def _small_remainders(sizes: Sizes, small: list[GroupKey], min_cell: int) -> Iterator[list[GroupKey]]:
    """The small parts of a group, where even their total is small, or is one that only equal parts can make."""
    finest = max(map(len, sizes))
    is_flat = all(len(key) in (0, finest) for key in sizes)

    def splits(key: GroupKey) -> list[tuple[GroupKey, frozenset[str]]]:
        wholes = [EVERYONE] if is_flat else [key - {part} for part in key]
        return [(whole, _columns_of(key)) for whole in wholes if key]

    small_parts = defaultdict(list)
    for key in small:
        for split in splits(key):
            small_parts[split].append(key)
    large_rows: dict[tuple[GroupKey, frozenset[str]], int] = defaultdict(int)
    for key in sizes.keys() - small:
        for split in splits(key):
            large_rows[split] += sizes[key] or 0
    for split, parts in small_parts.items():
        known = [n for part in parts if (n := sizes[part]) is not None]
        if len(known) == len(parts):
            is_telling = sum(known) < min_cell or sum(known) in (len(parts), len(parts) * (min_cell - 1))
        else:  # some were hidden before, and may be large
            whole = sizes.get(split[0])
            is_telling = whole is not None and whole - large_rows[split] < min_cell
        if is_telling:
            yield parts


def _showable(
    keys: list[GroupKey], wanted: list[GroupKey], secrets: list[list[GroupKey]], cells: Cells | None
) -> set[GroupKey]:
    """Take each wanted group in turn, unless a secret would then lie in the span of those taken.

    This is Cholesky's factorization of the groups' inner products, which gives every vector's distance from that span.
    A group that is passed over can never enter the span later, since it would bring its secret along.
    """
    count = len(wanted) + len(secrets)
    tried = min(len(wanted), math.isqrt(int(_MOST_OPERATIONS / count)))
    needed = max(_LEAST_CELLS, _CELLS_PER_GROUP * tried)
    held = _cells_held(keys, cells or _possible_cells(keys, needed))
    vectors = _unions(keys, [[key] for key in wanted] + secrets) @ _thinned(held, needed)
    lengths = np.asarray(vectors.sum(1)).ravel()
    rounding = _ROUNDING * np.maximum(lengths, 1)
    distances = lengths.copy()  # squared
    basis = np.zeros((tried, count))
    rank = 0
    for group in range(tried):
        if distances[group] < rounding[group]:
            continue
        products = vectors @ vectors[[group]].toarray()[0]
        along = (products - basis[:rank, group] @ basis[:rank]) / math.sqrt(distances[group])
        left = distances - along**2
        if (left >= rounding)[len(wanted) :].all():
            basis[rank] = along
            rank += 1
            distances = left
    is_in_span = (distances < rounding) & (lengths > 0)
    return {key for key, is_shown in zip(wanted, is_in_span, strict=False) if is_shown}


def _cells_held(keys: list[GroupKey], cells: Cells) -> sparse.csr_array:
    """`[groups, cells]`, with 1 where the group holds the cell."""
    count = len(next(iter(cells.values())))
    code_of = {name: {x: code for code, x in enumerate(column.levels)} for name, column in cells.items()}
    tables = defaultdict(list)
    for position, key in enumerate(keys):
        tables[_columns_of(key)].append(position)
    group_of = []
    for columns, positions in tables.items():
        # The groups are numbered together with the cells, so that a cell has the number of its group.
        numbers = np.zeros(count + len(positions), np.int64)
        for name in columns:
            wanted = [code_of[name].get(dict(keys[position])[name], -1) for position in positions]
            codes = np.concatenate([cells[name].codes, wanted]) + 1
            numbers = np.unique(numbers * (len(code_of[name]) + 1) + codes, return_inverse=True)[1]
        position_of = np.zeros(len(numbers), np.intp)
        position_of[numbers[count:]] = positions
        group_of.append(position_of[numbers[:count]])
    places = np.concatenate(group_of), np.tile(np.arange(count), len(tables))
    return sparse.csr_array((np.ones(len(places[0])), places), (len(keys), count))


def _thinned(held: sparse.csr_array, count: int) -> sparse.csr_array:
    """About `count` cells, and the first few of each group. With fewer cells, more groups are withheld."""
    is_kept = np.zeros(held.shape[1], bool)
    is_kept[:: held.shape[1] // count + 1] = True
    place_in_group = np.arange(held.nnz) - np.repeat(held.indptr[:-1], np.diff(held.indptr))
    is_kept[held.indices[place_in_group < _CELLS_PER_GROUP]] = True
    return held[:, np.flatnonzero(is_kept)]


def _unions(keys: list[GroupKey], unions: list[list[GroupKey]]) -> sparse.csr_array:
    """`[unions, groups]`, with 1 where the group is a part of the union."""
    position_of = {key: position for position, key in enumerate(keys)}
    parts = [position_of[key] for union in unions for key in union]
    starts = np.cumsum([0, *map(len, unions)])
    return sparse.csr_array((np.ones(len(parts)), parts, starts), (len(unions), len(keys)))


def _groups_of(cell: GroupKey, depth: int) -> Iterator[GroupKey]:
    return (frozenset(key) for size in range(depth + 1) for key in combinations(cell, size))


def _possible_cells(keys: Sequence[GroupKey], count: int) -> Cells:
    """A seeded sample of the cells whose groups all have rows. Each group gets one, if one is found."""
    depth = max(map(len, keys))
    columns = sorted({name for key in keys for name, _ in key})
    # Labels are numbered in the order of the keys, so that a set of them has the same order in every process.
    parts = list(dict.fromkeys(part for key in keys for part in sorted(key, key=lambda part: part[0])))
    number_of = {part: number for number, part in enumerate(parts)}
    next_labels: dict[tuple[GroupKey, str], set[int]] = defaultdict(set)
    for key in keys:
        for part in key:
            next_labels[key - {part}, part[0]].add(number_of[part])
    generator = random.Random(0)

    def completed(key: GroupKey) -> GroupKey | None:
        cell = set(key)
        absent = [name for name in columns if name not in _columns_of(key)]
        for name in generator.sample(absent, len(absent)):
            others = combinations(cell, min(depth - 1, len(cell)))
            fewest, *rest = sorted((next_labels[frozenset(each), name] for each in others), key=len)
            if not (labels := fewest.intersection(*rest)):
                return None
            cell.add(parts[generator.choice(sorted(labels))])
        return frozenset(cell)

    cells: dict[GroupKey, None] = {}
    for key in islice(cycle(keys), count):
        if cell := completed(key):
            cells[cell] = None
    covered = {key for cell in cells for key in _groups_of(cell, depth)}
    for key in keys:
        attempts = (completed(key) for _ in range(_MOST_ATTEMPTS))
        if key not in covered and (cell := next(filter(None, attempts), None)):
            cells[cell] = None
            covered.update(_groups_of(cell, depth))
    numbers = np.array(
        [[number_of[part] for part in sorted(cell, key=lambda part: part[0])] for cell in cells]
    )
    labels = [label for _, label in parts]
    return {
        name: Labels.joined([Labels(codes, labels)])
        for name, codes in zip(columns, numbers.reshape(-1, len(columns)).astype(np.int32).T, strict=True)
    }

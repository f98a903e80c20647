"""Finds products of inputs that explain the target.

A tree splits on one input at a time, so it is nearly blind to a pure interaction such as
pitch × run-out, where neither input shows anything alone. A search over products sees it at once.
"""

from itertools import combinations

import numpy as np

from gearwarden.models.arrays import Float32s, Float64s

MAX_TERMS = 80
MAX_FACTORS = 3
SHAPES = 11  # models store factors by number, so a change here needs a new file version
_SEARCH_ROWS = 12_000
_MOST_INPUTS_FOR_TRIPLES = 24
_TRIED_EACH_ROUND = 24

# A factor is `input * SHAPES + shape`; a term multiplies factors of different inputs.
Term = tuple[int, ...]


def _shape(z: Float64s, shape: int) -> Float64s:
    """Each averages about nought on a standardised input, so products hide no main effect."""
    match shape:
        case 0:
            return z
        case 1:
            return np.abs(z) - 0.82
        case 2:
            return z * z - 1
        case 3:
            return np.tanh(3 * z)
        case 4:
            return np.abs(z - 0.8) - 1.05 + 0.55 * z
        case 5:
            return np.abs(z + 0.8) - 1.05 - 0.55 * z
        case 6:
            return z * (z * z - 2.4)
        case 7:
            return np.sin(1.5 * z)
        case 8:
            return np.cos(1.5 * z) - 0.25
        case 9:
            return np.sin(3 * z)
        case _:
            return np.cos(3 * z)


def term_values(standardised: Float64s, terms: list[Term]) -> Float64s:
    """(terms, rows)."""
    needed = {factor for term in terms for factor in term}
    factors = {
        f: _shape(np.ascontiguousarray(standardised[:, f // SHAPES]), f % SHAPES) for f in needed
    }
    values = np.ones((len(terms), len(standardised)))
    for row, term in zip(values, terms, strict=True):
        for factor in term:
            row *= factors[factor]
    return values


def find_terms(standardised: Float64s, target: Float64s) -> list[Term]:
    """Forward selection, while a term gains more than the best of so many would by luck."""
    z, target = standardised[:_SEARCH_ROWS], target[:_SEARCH_ROWS]
    rows, width = z.shape
    singles: list[Term] = [(factor,) for factor in range(width * SHAPES)]
    factors: Float32s = term_values(z, singles).astype(np.float32)
    parents: list[Term] = [(), *(term for term in singles if term[0] % SHAPES < 2)]
    if width <= _MOST_INPUTS_FOR_TRIPLES:
        parents += combinations(range(0, width * SHAPES, SHAPES), 2)
    most = min(MAX_TERMS, rows // 8)
    basis = np.full((most + 1, rows), rows**-0.5)  # orthonormal, spanning the chosen terms
    residual = target - target.mean()
    floor = 1e-12 * float(residual @ residual)
    luck = 2 * np.log(len(parents) * len(singles)) + 2
    chosen: list[Term] = []
    spent: set[Term] = set()

    while len(chosen) < most and residual @ residual > floor:
        tried = _promising(z, factors, parents, residual, spent)
        values = term_values(z, tried)
        sizes = (values**2).sum(axis=1)
        known = basis[: len(chosen) + 1]
        values -= values @ known.T @ known
        before = len(chosen)
        while tried and len(chosen) < most:
            norms = (values**2).sum(axis=1)
            gains = np.where(norms > 1e-6 * sizes, (values @ residual) ** 2 / (norms + 1e-300), 0)
            best = int(np.argmax(gains))
            direction = values[best] / np.sqrt(norms[best] + 1e-300)
            after = residual - direction * (direction @ residual)
            # Noise is weighed where the term is large, since it often grows with the errors.
            noise = max(float(after @ after) / rows, float(direction**2 @ after**2))
            if gains[best] <= max(luck * noise, floor):
                break
            residual = after
            chosen.append(tried[best])
            basis[len(chosen)] = direction
            values -= np.outer(values @ direction, direction)
        if len(chosen) == before:
            break
        spent.update(chosen)
        for term in chosen[before:]:
            grown = (part for size in range(1, MAX_FACTORS) for part in combinations(term, size))
            parents += [part for part in grown if part not in parents]
    return chosen


def _promising(
    z: Float64s, factors: Float32s, parents: list[Term], residual: Float64s, spent: set[Term]
) -> list[Term]:
    """The parent × factor products that best match the residual, all scored in one product."""
    values = term_values(z, parents).astype(np.float32)
    scaled = (residual / residual.std()).astype(np.float32)
    scores = ((values * scaled) @ factors.T) ** 2 / (values**2 @ (factors**2).T + 1e-20)
    found: dict[Term, None] = {}
    for flat in np.argsort(-scores, axis=None):
        parent, factor = divmod(int(flat), len(factors))
        term = tuple(sorted((*parents[parent], factor)))
        if term not in spent and len({f // SHAPES for f in term}) == len(term):
            found[term] = None
            if len(found) == _TRIED_EACH_ROUND:
                break
    return list(found)

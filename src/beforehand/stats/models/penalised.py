"""The engine of every mixed model: penalised least squares in its random effects.

In the notation of Bates et al. (2015), the effects are b = Λu, where u is standard normal and Λ
repeats each block's lower triangular factor for each of its groups. A likelihood needs the
determinant of A = Λ'Z'WZΛ + I, and solutions of Au = Λ'Z'Wy.

The grouping with the most effects makes a block diagonal corner of A, which is eliminated for all
of its groups at once. What is left is small in most designs, and sparse in the others.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from threadpoolctl import ThreadpoolController

from beforehand.stats.design import Codes, Floats
from beforehand.stats.models.data import RandomBlock

_DenseOrSparse: TypeAlias = Any
_SMALL = 10_000  # cells, up to which a dense matrix is quicker however empty it is
_FULL = 0.05  # the share of its cells above which a larger one is
_COLLINEAR = 1e-9
_BLAS = ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """A search makes thousands of small products, which BLAS's threads slow many times over."""
    limits: AbstractContextManager[object] = _BLAS.limit(limits=1, user_api="blas")
    return limits


class RandomDesign:
    """The matrix Z. Each block's columns are made orthonormal, by multiplying them by its `basis`.

    So θ has no units, and does not depend on where a slope's zero is.
    """

    def __init__(self, blocks: Sequence[RandomBlock]) -> None:
        self.bases = [_orthonormal_basis(block.z.values) for block in blocks]
        ends = np.cumsum([block.width * (block.width + 1) // 2 for block in blocks])
        self.places = np.split(np.arange(ends[-1]), ends[:-1])
        """Where each block's factor lies in θ, row by row."""
        self.size = int(ends[-1])

        sharing = [
            [at for at, other in enumerate(blocks) if np.array_equal(block.groups, other.groups)]
            for block in blocks
        ]
        leading = max(sharing, key=lambda ats: sum(blocks[a].count * blocks[a].width for a in ats))
        groupings = [leading, *([at] for at in range(len(blocks)) if at not in leading)]
        columns, parts, entries = [], [], []
        for members in groupings:
            columns.append(np.hstack([blocks[at].z.values @ self.bases[at] for at in members]))
            parts.append(_spread(columns[-1], blocks[members[0]].groups))
            numbers = (lower_triangle(self.places[at] + 1.0) for at in members)
            entries.append(scipy.linalg.block_diag(*numbers).astype(np.intp))
        self.z = scipy.sparse.hstack(parts, format="csr")
        self.transposed = self.z.T.tocsr()
        self.columns, self.corner = columns[0], parts[0].T.tocsr()
        """The leading grouping's columns, and its rows of Z'."""
        self.rest = _dense_if_small(self.z[:, parts[0].shape[1] :])
        """The other groupings' columns of Z."""

        # These hold each cell's place in θ, counted from 1 so that 0 is an empty cell.
        self._corner_entries, self._rest_entries = entries[0], None
        if repeated := [
            scipy.sparse.kron(scipy.sparse.eye_array(part.shape[1] // len(own)), own.T, "csr")
            for part, own in zip(parts[1:], entries[1:], strict=True)
        ]:
            self._rest_entries = _dense_if_small(scipy.sparse.block_diag(repeated, "csr", np.intp))

    def factors(self, theta: Floats) -> tuple[Floats, _DenseOrSparse]:
        """The leading grouping's factor, and the transpose of the rest of Λ if there is any."""
        padded, rest = np.append(0.0, theta), self._rest_entries
        if isinstance(rest, np.ndarray):
            rest = padded[rest]
        elif rest is not None:
            rest = _with_values(rest, padded[rest.data])
        return padded[self._corner_entries], rest

    def effects(self, theta: Floats, standard: Floats) -> Floats:
        """Λu."""
        (factor, rest), split = self.factors(theta), self.corner.shape[0]
        own = standard[:split].reshape(-1, len(factor)) @ factor.T
        return np.append(own, [] if rest is None else standard[split:] @ rest)

    def standardised(self, theta: Floats, scores: Floats) -> Floats:
        """Λ'Z' times the rows' scores, which at the modes is u."""
        (factor, rest), sums = self.factors(theta), self.transposed @ scores
        own, others = np.split(sums, [self.corner.shape[0]])
        return np.append(
            own.reshape(-1, len(factor)) @ factor, [] if rest is None else rest @ others
        )

    @cached_property
    def rest_cells(self) -> tuple[Codes, Codes, Codes]:
        """The row, the column and the entry of each cell in the transpose of the rest of Λ."""
        rows, columns, entries = scipy.sparse.find(self._rest_entries)
        return rows, columns, entries

    def in_theta(self, leading: Floats, rest: Floats | None = None) -> Floats:
        """A gradient in θ, from those in the leading factor and in the `rest_cells`."""
        sums = np.bincount(self._corner_entries.ravel(), leading.ravel(), self.size + 1)
        if rest is not None:
            sums += np.bincount(self.rest_cells[2], rest, self.size + 1)
        return sums[1:].astype(np.float64)

    def enclosing(self, groups: Codes) -> Codes:
        """For each random effect, the one of these groups that holds all its rows, or else -1."""
        held, starts = groups[self.transposed.indices], self.transposed.indptr[:-1]
        least = np.minimum.reduceat(held, starts)
        return np.where(least == np.maximum.reduceat(held, starts), least, -1)


class CrossProducts:
    """Z'WZ, as its block diagonal `corner`, the `side` that adjoins it, and the `rest`."""

    is_dense = True

    def __init__(self, design: RandomDesign, weights: Floats) -> None:
        self.design, width = design, design.columns.shape[1]
        self.corner = (design.corner @ (design.columns * weights[:, None])).reshape(
            -1, width, width
        )
        if (rest := design.rest).shape[1]:
            if isinstance(rest, np.ndarray):
                weighted = rest * weights[:, None]
            else:
                weighted = _with_values(rest, rest.data * weights.repeat(np.diff(rest.indptr)))
            both, split = _dense_if_full(design.transposed @ weighted), design.corner.shape[0]
            self.side, self.rest = both[:split], both[split:]
            self.is_dense = isinstance(both, np.ndarray)


class Modes(NamedTuple):
    """The likeliest random effects, with a column for each outcome that was solved for."""

    standard: Floats
    """They are u."""
    effects: Floats
    """They are Λu, which Z multiplies."""


class Penalised:
    """The matrix A at some θ, factorised. Raises LinAlgError if θ is too large for that."""

    def __init__(self, products: CrossProducts, theta: Floats) -> None:
        self._products = products
        self._factor, self._rest = products.design.factors(theta)
        corner = self._factor.T @ products.corner @ self._factor + np.eye(len(self._factor))
        root = np.linalg.cholesky(corner)
        self.log_determinant = 2 * float(np.log(root.diagonal(axis1=1, axis2=2)).sum())
        inverse = np.linalg.inv(root)
        half = inverse @ self._factor.T
        self._to_standard = inverse.mT @ half
        if self._rest is not None:
            side = _by_group(half, products.side)
            self._reduced = self._rest @ (products.rest - side.T @ side)
            left = self._rest @ self._reduced.T
            log_determinant, self._solve_rest = _factorised_with_identity(left)
            self.log_determinant += log_determinant

    def modes(self, sums: Floats) -> Modes:
        """The solutions for each column of `sums`, which is Z'Wy."""
        if self._rest is None:
            return self._corner_modes(sums)
        side = self._products.side
        own, others = sums[: side.shape[0]], sums[side.shape[0] :]
        standard = self._solve_rest(
            self._rest @ (others - side.T @ self._corner_modes(own).effects)
        )
        effects = self._rest.T @ standard
        corner = self._corner_modes(own - side @ effects)
        return Modes(*map(np.concatenate, zip(corner, (standard, effects), strict=True)))

    def gradient(self, sums: Floats, modes: Modes, weights: Floats) -> Floats:
        """The gradient in θ of log|A| − tr(weights · sums' · effects), for dense products.

        In Λ, that of log|A| is 2Z'WZΛA⁻¹, of which only the diagonal blocks are computed. That of
        the trace is 2(sums − Z'WZΛu) · weights · u'.
        """
        products, (count, width, _) = self._products, self._to_standard.shape
        (sums, others), (effects, other_effects), (standard, other_standard) = (
            (each[: count * width], each[count * width :])
            for each in (sums, modes.effects, modes.standard)
        )

        def block_sum(left: Floats, right: Floats) -> Floats:
            """The sum of the diagonal blocks of left · right'."""
            left, right = (each.reshape(count, width, -1) for each in (left, right))
            return np.asarray((left @ right.mT).sum(axis=0))

        leading, rest = block_sum(products.corner, self._to_standard), None
        scores = sums - _by_group(products.corner, effects)
        if self._rest is not None:
            scores -= products.side @ other_effects
            other_scores = others - products.side.T @ effects - products.rest @ other_effects
            side = (self._rest @ products.side.T).T
            through = _by_group(self._to_standard, side)
            solved = self._solve_rest(np.hstack([through.T, self._reduced]))
            side = side - _by_group(products.corner @ self._factor, through)
            leading -= block_sum(side, solved[:, : count * width].T)
            rows, columns, _ = products.design.rest_cells
            traced = (other_scores @ weights)[columns] * other_standard[rows]
            rest = solved[rows, count * width + columns] - traced.sum(axis=1)
        return 2 * products.design.in_theta(leading - block_sum(scores @ weights, standard), rest)

    def _corner_modes(self, sums: Floats) -> Modes:
        standard = self._to_standard @ sums.reshape(len(self._to_standard), len(self._factor), -1)
        return Modes(standard.reshape(sums.shape), (self._factor @ standard).reshape(sums.shape))


def lower_triangle(entries: Floats) -> Floats:
    """The lower triangular matrix that has these entries, row by row."""
    width = int(np.sqrt(2 * len(entries)))
    matrix = np.zeros((width, width))
    matrix[np.tri(width, dtype=bool)] = entries
    return matrix


def _orthonormal_basis(z: Floats) -> Floats:
    """What makes some columns orthogonal and of mean square 1. Collinear ones are only scaled."""
    r, sizes = np.linalg.qr(z, mode="r") / np.sqrt(len(z)), np.sqrt((z**2).mean(axis=0))
    if len(r) < len(sizes) or (np.abs(r.diagonal()) <= _COLLINEAR * sizes).any():
        return np.diag(1 / sizes)
    return np.asarray(np.linalg.inv(r) * np.sign(r.diagonal()))


def _spread(columns: Floats, groups: Codes) -> _DenseOrSparse:
    """A grouping's part of Z, with each group's columns side by side. Zeros are kept as cells."""
    rows, width = columns.shape
    cells = (groups[:, None] * width + np.arange(width)).ravel()
    return scipy.sparse.csr_array((columns.ravel(), cells, np.arange(rows + 1) * width))


def _with_values(pattern: _DenseOrSparse, values: Floats) -> _DenseOrSparse:
    return scipy.sparse.csr_array((values, pattern.indices, pattern.indptr), pattern.shape)


def _dense_if_small(matrix: _DenseOrSparse) -> _DenseOrSparse:
    return matrix.toarray() if prod(matrix.shape) <= _SMALL else matrix


def _dense_if_full(matrix: _DenseOrSparse) -> _DenseOrSparse:
    if isinstance(matrix, np.ndarray):
        return matrix
    return matrix.toarray() if matrix.nnz > _FULL * prod(matrix.shape) else _dense_if_small(matrix)


def _by_group(blocks: Floats, matrix: _DenseOrSparse) -> _DenseOrSparse:
    """The product of a block diagonal matrix and another."""
    count, width, _ = blocks.shape
    if isinstance(matrix, np.ndarray):
        return (blocks @ matrix.reshape(count, width, -1)).reshape(matrix.shape)
    return scipy.sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1))).tocsr() @ matrix


def _factorised_with_identity(matrix: _DenseOrSparse) -> tuple[float, Callable[[Floats], Floats]]:
    """The logarithm of the determinant of a matrix plus the identity, and what solves by that."""
    size, matrix = matrix.shape[0], _dense_if_full(matrix)
    if isinstance(matrix, np.ndarray):
        root = np.linalg.cholesky(matrix + np.eye(size))
        solve = partial(scipy.linalg.cho_solve, (root.T, False), check_finite=False)
        return 2 * float(np.log(root.diagonal()).sum()), solve
    matrix = (matrix + scipy.sparse.eye_array(size)).tocsc()
    try:  # a positive definite matrix needs no pivots, so it keeps the order that fills it least
        factors = scipy.sparse.linalg.splu(
            matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
    except RuntimeError as error:
        raise np.linalg.LinAlgError(error) from None
    return float(np.log(factors.U.diagonal()).sum()), factors.solve

"""The semidefinite programmes. Both return F, where F·Fᵀ is the centred Gram matrix."""

from contextlib import suppress

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from pyg_ggae._checks import needs

_SLACK = 1e-2  # by which the landmarks' solution may exceed a squared length
_BAND = 1e-4  # the same for exact ties, whose rounded lengths may fit no configuration


def unfold_all(size: int, ends: np.ndarray, length: np.ndarray, exact: bool) -> np.ndarray:
    """Maximises the variance, with each pair of ``ends`` at its ``length``, or no farther apart."""
    # With the last node at the origin, and not the mean, the matrix need not be singular.
    basis = np.eye(size, size - 1)
    variance = (np.eye(size - 1) - 1 / size) / size
    factor = basis @ _maximize(variance, basis[ends[0]] - basis[ends[1]], length**2, exact)
    return factor - factor.mean(0)


def unfold_in_basis(basis: np.ndarray, ends: np.ndarray, length: np.ndarray) -> np.ndarray:
    """The same with inequalities, for positions in the span of ``basis``.

    It starts with a few of the ties, and adds the most violated until all hold. The mean length
    must be 1.
    """
    same = scipy.sparse.coo_array((length == 0, tuple(ends)), (len(basis),) * 2)
    same.eliminate_zeros()
    group = connected_components(same, directed=False)[1]
    basis = basis[np.unique(group, return_index=True)[1][group]]  # duplicates share one position
    basis = basis - basis.mean(0)
    # A basis cannot follow single short edges, which would otherwise shrink the whole embedding.
    steps = (basis[ends[0]] - basis[ends[1]]) / np.maximum(length, 0.05)[:, None]
    # In axes that make the ties orthonormal, the solver stays well conditioned.
    steps, spread, turn = np.linalg.svd(steps, full_matrices=False)
    side = int(np.count_nonzero(spread > 1e-7 * spread[0]))
    steps, spread, turn = steps[:, :side], spread[:side], turn[:side]
    gain = np.sqrt(len(steps) / side)
    steps, basis = gain * steps, gain * basis @ turn.T / spread
    variance = basis.T @ basis / np.square(basis).sum()

    stretch = np.square(steps).sum(1)
    active, dropped = np.zeros((2, len(steps)), bool)
    violated = ~active
    while violated.any():
        active[np.flatnonzero(violated)[np.argsort(-stretch[violated])[: 8 * side]]] = True
        # All ties together bound each axis, which keeps even the first round finite.
        ties = np.vstack([np.eye(side), steps[active]])
        bounds = np.append(np.full(side, side), np.ones(active.sum()))
        factor = _maximize(variance, ties, bounds, exact=False)
        stretch = np.square(steps @ factor).sum(1)
        violated = ~active & (stretch > 1 + _SLACK)
        loose = active & ~dropped & (stretch < 0.9)  # only once each, so that this ends
        active, dropped = active & ~loose, dropped | loose
    return basis @ factor


def _maximize(
    variance: np.ndarray, ties: np.ndarray, bounds: np.ndarray, exact: bool
) -> np.ndarray:
    """A factor of the semidefinite B that maximises ⟨variance, B⟩, given aᵀBa ≤ or = its bound.

    The dual is solved, since it has only one unknown per tie. First-order solvers such as SCS
    report success on these programmes while still several per cent off.
    """
    with needs("classical"):
        import cvxopt  # noqa: F401 (the solver)
        import cvxpy

    outer = scipy.sparse.vstack([scipy.sparse.csr_array(np.kron(a, a)[None]) for a in ties])
    stress = cvxpy.Variable(len(ties), nonneg=not exact)
    rigid = cvxpy.reshape(outer.T @ stress, variance.shape, order="C") >> variance
    cost = bounds @ (stress + _BAND * cvxpy.abs(stress) if exact else stress)
    problem = cvxpy.Problem(cvxpy.Minimize(cost), [rigid])
    with suppress(cvxpy.SolverError):
        problem.solve(solver="CVXOPT", abstol=1e-6, reltol=1e-5, feastol=1e-5)
    if problem.status != cvxpy.OPTIMAL:
        raise ValueError(
            f"The semidefinite programme was not solved ({problem.status or 'the solver failed'}). "
            "Exact lengths may fit no Euclidean space, or only a rigid one: leave exact=False, use "
            "fewer neighbours, or set n_landmarks."
        )
    values, vectors = np.linalg.eigh(rigid.dual_value)
    return vectors * np.sqrt(values.clip(0))

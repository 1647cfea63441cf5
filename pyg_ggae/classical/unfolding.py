"""The semidefinite programmes of unfolding. Both return F, where F·Fᵀ is the centred Gram matrix."""

from contextlib import suppress

import numpy as np
import scipy.sparse

from pyg_ggae._extras import needs

_SLACK = 1e-3  # by which a squared length may be exceeded


def unfold_all(size: int, ends: np.ndarray, length: np.ndarray, exact: bool) -> np.ndarray:
    """Maximises the variance, with each pair of ``ends`` at its ``length``, or no farther apart."""
    # With the last node at the origin, and not the mean, the matrix need not be singular.
    basis = np.eye(size, size - 1)
    variance = (np.eye(size - 1) - 1 / size) / size
    factor = basis @ _maximize(variance, basis[ends[0]] - basis[ends[1]], length**2, exact)
    return factor - factor.mean(0)


def unfold_in_basis(basis: np.ndarray, ends: np.ndarray, length: np.ndarray) -> np.ndarray:
    """The same with inequalities, for positions in the span of ``basis``, whose rows sum to 1.

    It starts with a few of the ties, and adds the most violated until all hold. The mean length must
    be 1.
    """
    basis = (basis - basis.mean(0))[:, :-1]
    # A basis cannot follow single short edges, which would otherwise shrink the whole map.
    steps = (basis[ends[0]] - basis[ends[1]]) / np.maximum(length, 0.05)[:, None]
    # In axes that make the ties orthonormal, the solver stays well conditioned.
    steps, spread, turn = np.linalg.svd(steps, full_matrices=False)
    side = basis.shape[1]
    gain = np.sqrt(len(steps) / side)
    steps, basis = gain * steps, gain * basis @ turn.T / spread
    variance = basis.T @ basis / np.square(basis).sum()

    # All ties together bound each axis, which keeps even the first round finite.
    ties, bounds = np.eye(side), np.full(side, float(side))
    waiting = np.argsort(-np.square(steps).sum(1))
    while len(waiting):
        ties = np.vstack([ties, steps[waiting[: 3 * side]]])
        bounds = np.append(bounds, np.ones(len(ties) - len(bounds)))
        steps = np.delete(steps, waiting[: 3 * side], axis=0)
        factor = _maximize(variance, ties, bounds, exact=False)
        stretch = np.square(steps @ factor).sum(1)
        waiting = np.argsort(-stretch)[: np.count_nonzero(stretch > 1 + _SLACK)]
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

    rows = scipy.sparse.csr_array(ties)
    outer = scipy.sparse.vstack([scipy.sparse.kron(rows[[e]], rows[[e]]) for e in range(len(ties))])
    stress = cvxpy.Variable(len(ties), nonneg=not exact)
    rigid = cvxpy.reshape(outer.T @ stress, variance.shape, order="C") >> variance
    problem = cvxpy.Problem(cvxpy.Minimize(bounds @ stress), [rigid])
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

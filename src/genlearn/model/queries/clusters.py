"""A model's classes or clusters: membership, means, covariances and discriminant directions."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.core.membership import everywhere
from genlearn.core.threads import serial_blas
from genlearn.distributions.normal_densities import whiten
from genlearn.mixture.search import BicTable
from genlearn.model.density import Mixture
from genlearn.model.model import Model
from genlearn.model.queries.decisions import log_normalised, normalised
from genlearn.model.queries.description import form_of, normal_factor
from genlearn.model.queries.rows import Rows


def _scores(mixture: Mixture, cells: Floats) -> Floats:
    joint = mixture.joint
    return joint.log_prob(mixture.latent(cells), everywhere(len(cells), joint.k), relative=True)


def membership(rows: Rows) -> Floats:
    """p(component | observed cells), of shape (n, k)."""
    mixture = rows.model.mixture
    return normalised(rows, functools.partial(_scores, mixture), mixture.joint.log_weights)


def log_membership(rows: Rows) -> Floats:
    """The logarithm of `membership`, which stays exact where that rounds to zero."""
    mixture = rows.model.mixture
    return log_normalised(rows, functools.partial(_scores, mixture), mixture.joint.log_weights)


def bic_table_of(model: Model) -> BicTable:
    """A model that kept no record of its search knows at most its own BIC."""
    training, joint = model.training, model.mixture.joint
    if training.bic_table is not None:
        return training.bic_table
    total = np.nan if training.log_likelihood is None else training.log_likelihood
    bic, size = joint.bic(total, training.mass.sum()), np.diff(joint.bounds).max()
    return BicTable(
        (form_of(model) or "VVV",), np.array([size]), np.array([[bic]]), model.survey.n_rows
    )


def means(model: Model) -> Floats:
    """(components, normal columns)."""
    factor = normal_factor(model)
    return np.empty((model.mixture.joint.k, 0)) if factor is None else factor.mean.copy()


def covariances(model: Model) -> Floats:
    """A whole matrix for each component, whatever they share."""
    k, factor = model.mixture.joint.k, normal_factor(model)
    if factor is None:
        return np.empty((k, 0, 0))
    d = len(factor.columns)
    return np.broadcast_to(factor.matrices(np.arange(d)), (k, d, d)).copy()


def linear_rule(model: Model) -> tuple[Floats, Floats]:
    """The slopes and intercepts of the log posteriors under one covariance, up to a constant.

    For two classes there is one line: the log-odds of the second.
    """
    centres, d = means(model), means(model).shape[1]
    whitener = whiten(covariances(model)[:1])[0][0, :d, :d]
    slopes = centres @ whitener.T @ whitener
    if len(centres) != 2:
        return slopes, model.log_priors - (slopes * centres).sum(axis=1) / 2
    # Taking the difference first keeps columns far from zero from cancelling.
    slope = (centres[1:] - centres[:1]) @ whitener.T @ whitener
    return slope, np.diff(model.log_priors) - slope @ centres.mean(axis=0)


@dataclass(frozen=True, eq=False)
class Groups:
    """The classes, or else the clusters, over some normal `columns`, as `Mixture.joint` has them.

    Component `c` has the share `shares[c]` of the training rows, and is of the group `owners[c]`.
    """

    model: Model
    columns: Ints
    owners: Ints
    shares: Floats
    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, model: Model, most: int | None = None) -> Self:
        """Over the `most` columns whose means differ most, for their spread."""
        joint, mass, factor = model.mixture.joint, model.training.mass, normal_factor(model)
        if factor is None or not factor.varying.any():
            raise ValueError("The model has no normal column that varies, so it has no directions.")
        shares = joint.weights * (mass / mass.sum())[joint.owners]
        between = shares @ (factor.mean - shares @ factor.mean) ** 2
        telling = ratio(between, factor.variance.mean(axis=0), -1.0)
        kept = np.sort(np.argsort(-telling, kind="stable")[: factor.varying.sum()][:most])
        covariance = np.broadcast_to(factor.matrices(kept), (joint.k, len(kept), len(kept)))
        owners = joint.owners if model.target else np.arange(joint.k)
        return cls(model, factor.columns[kept], owners, shares, factor.mean[:, kept], covariance)

    @cached_property
    def moments(self) -> tuple[Floats, Floats, Floats]:
        """Each group's share, mean and covariance."""
        members = (self.owners == np.arange(self.owners[-1] + 1)[:, None]) * self.shares
        weights = ratio(members, members.sum(axis=1, keepdims=True))
        mean = weights @ self.mean
        gaps = self.mean - mean[self.owners]
        spread = self.covariance + gaps[:, :, None] * gaps[:, None, :]
        return members.sum(axis=1), mean, np.tensordot(weights, spread, 1)

    def directions(self, count: int) -> Floats:
        """(columns, count): Fisher's canonical directions, of variance 1 within the groups.

        Means differ along one direction less than there are groups. After those come the ones
        along which the groups' spreads differ most, and then the widest.
        """
        (shares, mean, covariance), d = self.moments, len(self.columns)
        with serial_blas():
            within = np.tensordot(shares, covariance, 1)
            whitener = whiten(within[None])[0][0, :d, :d]
            gaps = (mean - shares @ mean) @ whitener.T
            axes = np.linalg.eigh((shares * gaps.T) @ gaps)[1][:, ::-1].T @ whitener
            if count > (rank := min(int(np.count_nonzero(shares)) - 1, d)) and rank < d:
                rest = axes[rank:]
                excess = rest @ (covariance - within) @ rest.T
                narrowness = (rest * np.diagonal(within)) @ rest.T
                interest = np.tensordot(shares, excess @ excess, 1)
                interest -= 1e-6 * narrowness / np.trace(narrowness)
                axes[rank:] = np.linalg.eigh(interest)[1][:, ::-1].T @ rest
        axes = axes[:count]
        # The column that weighs most counts positively, whatever sign LAPACK chose.
        leading = abs(axes * np.sqrt(np.diagonal(within))).argmax(axis=1)
        return np.asarray(axes.T * np.sign(axes[np.arange(len(axes)), leading]))

    def project(
        self, rows: Rows, directions: Floats, change: Callable[[Floats], Floats] = np.asarray
    ) -> Floats:
        """Of the cells after a `change`. A missing one is its mean given the rest of its row."""
        mixture = self.model.mixture

        def answer(cells: Floats) -> Floats:
            cells = change(cells)
            x = mixture.latent(cells)[:, self.columns]
            if (incomplete := np.isnan(x).any(axis=1)).any():
                guess = mixture.guess(cells[incomplete], np.full(incomplete.sum(), -1))
                guess = mixture.latent(
                    np.where(np.isnan(cells[incomplete]), guess, cells[incomplete])
                )
                x[incomplete] = guess[:, self.columns]
            # Unlike a matrix product, this gives a row the same bits whatever rows come with it.
            return np.asarray(np.einsum("nd,dq->nq", x, directions))

        out: Floats = rows.collect(answer, directions.shape[1])
        return out

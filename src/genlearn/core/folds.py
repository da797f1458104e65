"""Splitting rows so that every part has nearly the table's class shares."""

import numpy as np

from genlearn.core.arrays import Ints


def deal(labels: Ints, cards: Ints, folds: int, rng: np.random.Generator) -> Ints:
    """How many of each row's `cards` each fold holds out, of shape (folds, n).

    Cards are dealt round, one class after another, so every fold leaves some of every class to
    learn from. A row with no label (-1) is never held out, nor is a class of one card.
    """
    order, ends = np.lexsort((rng.random(len(cards)), labels)), np.empty_like(cards)
    ends[order] = np.cumsum(cards[order])
    turns = folds - 1 - np.arange(folds)[:, None]
    dealt = (ends + turns) // folds - (ends - cards + turns) // folds
    return np.asarray(dealt * ((labels >= 0) & (np.bincount(labels + 1, cards)[labels + 1] > 1)))


def stratified_order(labels: Ints, least: int, rng: np.random.Generator) -> Ints:
    """A random order in which every stretch has nearly the table's class shares.

    It opens with `least` rows of each class. Training sets are taken from its start, so that
    each holds the smaller ones, and the test rows from its end.
    """
    keys = np.empty(len(labels))
    for g, count in enumerate(np.bincount(labels)):
        places = (np.arange(count) + rng.random()) / count
        places[:least] = -1
        keys[labels == g] = rng.permutation(places)
    return np.argsort(keys, kind="stable")

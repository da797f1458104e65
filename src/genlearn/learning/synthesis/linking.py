"""What a model needs, besides its links, to draw the cells that they work out."""

import dataclasses
import functools

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.threads import serial_blas
from genlearn.learning.synthesis.mixture import MIXTURE_ROWS, drawing_mixture
from genlearn.models.links.links import Links
from genlearn.models.links.rules import Identity
from genlearn.models.model import Model
from genlearn.models.synthesis.layout import Spike, WideLayout
from genlearn.models.synthesis.synthesizer import Synthesizer
from genlearn.sources.base import Block, Source
from genlearn.sources.subsample import class_sizes, pick_at_most


def with_spikes(layout: WideLayout, cells: Floats) -> WideLayout:
    """With the spike, if there is one, of each cell that may be worked out by arithmetic."""
    links, spikes = layout.links, []
    worked_out = {rule.derived for rule in links.rules if isinstance(rule, Identity)}
    for j in sorted(worked_out.union(*(rule.cells for rule in links.gapped))):
        values, counts = np.unique(cells[~np.isnan(cells[:, j]), j], return_counts=True)
        if len(values) > 20:
            top = int(counts.argmax())
            around = counts[max(top - 4, 0) : top + 5].sum() - counts[top]
            if counts[top] >= max(5 + around, 0.02 * counts.sum()):
                spikes.append(Spike(j, float(values[top]), (top == len(values) - 1) - (top == 0)))
    return dataclasses.replace(layout, spiked=tuple(spikes))


def _class_synthesizer(
    layout: WideLayout, widths: Ints, n_classes: int, seed: int, rows: Block
) -> Synthesizer:
    layout = with_spikes(layout, rows.cells)
    wide, rng = rows._replace(cells=layout.widened(rows.cells)), np.random.default_rng(seed)
    with serial_blas():
        return Synthesizer(layout, drawing_mixture(wide, layout.widths(widths), n_classes, rng))


def with_gaps_learnt(model: Model, source: Source, seed: int) -> Model:
    """A classifier's own mixture draws its rows, unless there are gaps, which it has not seen."""
    links, widths = model.part(Links), source.schema.widths
    if not links.gapped:
        return model
    layout = WideLayout(len(widths), links)
    fit = functools.partial(_class_synthesizer, layout, widths, source.n_classes, seed)
    sizes = source.fold(functools.partial(class_sizes, n_classes=source.n_classes))
    synthesizer = source.on_sample(fit, pick_at_most(sizes, MIXTURE_ROWS, 100, seed))
    return dataclasses.replace(model, parts=(*model.parts, synthesizer.with_priors(model.priors)))

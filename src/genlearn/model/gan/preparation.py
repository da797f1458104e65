"""From a source of rows to a trained generator."""

import dataclasses
import functools
import importlib
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.limits import BUDGETS
from genlearn.core.messages import show
from genlearn.core.threads import serial_blas
from genlearn.io.sources.base import Block, Source, pick_at_most
from genlearn.mixture.recipes import Naive
from genlearn.model.classical.classes import first_pass
from genlearn.model.gan.generator import Features, Generator, RealRows, Scaling
from genlearn.model.model import Model, Training
from genlearn.model.protection.protector import Protector
from genlearn.table.schema import Schema

# By default there is a step for each row, within these limits.
FEWEST_STEPS, MOST_STEPS = 2000, 6000
MOST_FEATURES = 5000


def require_torch(device: Any) -> None:
    """Raise unless PyTorch is installed and can use `device`."""
    if not isinstance(device, str):
        raise ValueError(f'device must be a name such as "cpu" or "cuda", not {show(device)}.')
    try:
        importlib.import_module("torch")
    except ModuleNotFoundError as error:
        raise ImportError(
            "Training a GAN needs PyTorch, which comes with the extra genlearn[gan]. In a clone "
            'of genlearn, run: pip install ".[gan]"'
        ) from error
    from genlearn.model.gan.training import require_device

    require_device(device)


def _require_few_features(schema: Schema) -> None:
    count, widest = np.maximum(schema.widths, 1).sum(), int(schema.widths.argmax())
    if count > MOST_FEATURES:
        remedy = "Use fewer columns"
        if levels := schema.widths[widest]:
            remedy += f", or group the {levels:,} levels of {show(schema.cell_name(widest))}"
        raise ValueError(
            f"The table has {count:,} numbers and levels; a GAN's limit is {MOST_FEATURES:,}. "
            f"{remedy}."
        )


def _trained(
    schema: Schema,
    mass: Floats,
    rows: Block,
    *,
    steps: int,
    device: str,
    seed: int,
) -> Generator:
    from genlearn.model.gan.training import train

    scaling, rng = Scaling(rows, schema.widths, len(mass)), np.random.default_rng(seed)
    features, warps = Features(scaling.columns, schema.widths), scaling.warps()
    if not len(features.cells):
        raise ValueError("Every column is constant or empty, so a GAN has nothing to learn.")
    layers = train(RealRows(rows, features, warps), steps, device, rng)
    generator = Generator(
        schema.widths, mass / mass.sum(), warps, np.fmax.reduce(rows.cells), *layers
    )
    with serial_blas():
        warps = scaling.matched(lambda labels: generator.outputs(labels, rng)[0])
    return dataclasses.replace(generator, warps=warps)


def fit_generator(
    source: Source, steps: int | None, device: str, seed: int, min_count: int = 1
) -> Model:
    """Limits and class shares come from all rows, and the network from a bounded sample."""
    protector = Protector.of(source, min_count)
    source = protector.source(source)
    schema, n_classes = source.schema, source.n_classes
    assert source.target is not None
    _require_few_features(schema)
    first = first_pass(source, Naive().plan(schema, n_classes))
    sizes = source.class_sizes()
    mass = first.summary.mass
    steps = steps or int(np.clip(max(mass.sum(), source.n_rows), FEWEST_STEPS, MOST_STEPS))
    trained = functools.partial(_trained, schema, mass, steps=steps, device=device, seed=seed)
    # Default training would see further rows only a few times each.
    generator = source.on_sample(trained, pick_at_most(sizes, BUDGETS.gan_rows, 100, seed))
    return Model(
        schema, source.target, first.survey, Training(mass, steps), (generator, *protector.parts)
    )

"""How commands describe a GAN, and refuse what it cannot do."""

from typing import Any

from genlearn.cli.summaries import Record, model_record, say_model
from genlearn.cli.terminal import counted, say
from genlearn.storage.file import Saved


def refuse_likelihood_options(**given: Any) -> None:
    """Raise at the first of these options that the user gave."""
    for option, value in given.items():
        if value:
            raise ValueError(f"A GAN has no likelihood, which --{option} needs. Leave that out.")


def _outline(saved: Saved) -> Saved:
    return saved._replace(model=saved.model.outline)


def gan_record(saved: Saved) -> Record:
    record = model_record(_outline(saved))
    for meaningless in ("converged", "loss", "components", "blend"):
        del record[meaningless]
    return record | {"steps": saved.model.training.n_iter}


def say_gan(saved: Saved) -> None:
    say_model(_outline(saved))
    steps = counted(saved.model.training.n_iter, "step")
    say(f"\nTrained for {steps}. A GAN has no likelihood: use it with genlearn sample.")

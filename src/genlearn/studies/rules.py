"""The estimators of a study: maximum likelihood, and users' own functions of a sample."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from genlearn.core import Floats
from genlearn.core.messages import show, show_all, suggest
from genlearn.studies.experiments import Estimates, Experiment


@dataclass(eq=False)
class Rule:
    """Maximum likelihood, which fits a whole batch of samples at once."""

    name: str
    experiment: Experiment

    def __call__(self, samples: Any) -> Estimates:
        return self.experiment.maximize(samples)

    def estimated(self) -> list[str]:
        return list(self.experiment.names)

    def notes(self) -> list[str]:
        return []


@dataclass(eq=False)
class OwnRule(Rule):
    """A function of one sample. It shows what it estimates only by what it returns."""

    function: Callable[[Any], Any]
    _seen: set[str] = field(default_factory=set)
    _remarks: dict[str, str] = field(default_factory=dict)

    def __call__(self, samples: Any) -> Estimates:
        values, errors = np.full((2, len(self.experiment.names), samples.shape[1]), np.nan)
        for j in range(samples.shape[1]):
            try:
                # A copy, since the function may sort it, and the next rule sees the same sample.
                answer = self.function(samples[:, j].copy())
            except Exception as error:
                raised = f"{show(self.name)} raised {type(error).__name__}: {error}"
                self._remarks.setdefault("raised", raised)
                continue
            if answer is not None and getattr(answer, "converged", True):
                self._record(getattr(answer, "params", answer), values[:, j])
                if hasattr(answer, "stderr"):
                    self._record(answer.stderr, errors[:, j])
        return Estimates(values, None if np.isnan(errors).all() else errors)

    def _named(self, answer: Any) -> Mapping[str, Any]:
        names = self.experiment.names
        if isinstance(answer, Mapping):
            return self.experiment.entries(answer)
        listed = np.ravel(answer)
        if len(listed) not in (1, len(names)):
            raise ValueError(
                f"The estimator {show(self.name)} returned {len(listed)} numbers for the "
                f"parameters {show_all(names)}. Return one for each, or a dict by name."
            )
        if len(listed) < len(names) and "first" not in self._remarks:
            self._remarks["first"] = (
                f"{show(self.name)} returns one number, taken for {names[0]}. For another "
                f"parameter return a dict, as in {{{names[1]!r}: value}}."
            )
        return dict(zip(names, listed, strict=False))

    def _record(self, answer: Any, out: Floats) -> None:
        names, named = self.experiment.names, self._named(answer)
        for name, value in named.items():
            if name in names:
                self._seen.add(name)
                try:
                    out[names.index(name)] = value
                except (TypeError, ValueError):
                    raise ValueError(
                        f"The estimator {show(self.name)} must return a number for {name}, not "
                        f"{show(value)}."
                    ) from None
            elif name not in self.experiment.held:
                raise ValueError(
                    f"The estimator {show(self.name)} returned {show(name)}, which is not a "
                    f"parameter of {self.experiment.family}. {suggest(name, names)}"
                )

    def estimated(self) -> list[str]:
        return [name for name in self.experiment.names if name in self._seen or not self._seen]

    def notes(self) -> list[str]:
        return list(self._remarks.values())


def _name_of(estimator: Any) -> str:
    unnamed = type(estimator).__name__ if hasattr(estimator, "fit") else "estimator"
    return str(getattr(estimator, "__name__", unnamed)).strip("<>")


def by_name(estimators: Any) -> Mapping[Any, Any]:
    """From one estimator, a list of them or a mapping from their names. None is "mle"."""
    # A pipeline or a forest can be iterated over, but is one estimator.
    several = isinstance(estimators, Iterable) and not isinstance(estimators, str)
    several = several and not hasattr(estimators, "fit")
    if isinstance(estimators, Mapping) and estimators:
        return estimators
    estimators = "mle" if estimators is None else estimators
    named: dict[str, Any] = {}
    for place, own in enumerate(estimators if several else [estimators], start=1):
        name = own if isinstance(own, str) else _name_of(own)
        named[f"{name} {place}" if name in named else name] = own
    if not named:
        raise ValueError('estimators is empty. Give "mle", or one of your own.')
    return named


def as_rules(estimators: Any, experiment: Experiment) -> list[Rule]:
    """From "mle" or a function, a list of those, or a mapping from their names."""
    rules: list[Rule] = []
    for name, own in by_name(estimators).items():
        if callable(own):
            rules.append(OwnRule(str(name), experiment, own))
        elif isinstance(own, str) and own == "mle":
            rules.append(Rule(str(name), experiment))
        else:
            raise ValueError(f'An estimator is "mle" or a function of a sample, not {show(own)}.')
    return rules

"""help() on a public name serves someone who knows only scikit-learn."""

import inspect
import re

import pytest

import genlearn as gl

NAMES = [name for name in gl.__all__ if callable(getattr(gl, name))]


@pytest.mark.parametrize("name", NAMES)
def test_it_has_its_sections_and_names_every_parameter(name):
    thing = getattr(gl, name)
    text = inspect.getdoc(thing)
    sections = ["Parameters", "Attributes", "Examples"]
    if not inspect.isclass(thing):
        sections.remove("Attributes")
    assert [own for own in re.findall(r"^(\w+)\n-+$", text, re.M) if own in sections] == sections
    described = text[text.index("Parameters\n") : text.index("Examples\n")]
    for parameter in inspect.signature(thing).parameters:
        assert re.search(rf"\b{parameter}\b", described), parameter


@pytest.mark.parametrize("name", NAMES)
def test_it_points_only_to_public_classes(name):
    mentioned = re.findall(r"`([A-Z][a-z]+[A-Z]\w+)`", inspect.getdoc(getattr(gl, name)))
    assert set(mentioned) <= set(gl.__all__)

"""How a model with no target draws its rows, in words."""

from typing import Any

from genlearn.core.messages import show_all

GENERATORS = {
    "chain": "a chain of boosted trees, which draws each column given those before it",
    "mixture": "a mixture over normal scores",
}


def synthesis_sentences(record: dict[str, Any]) -> list[str]:
    """From the record of `describe`."""
    if "generator" not in record:
        return []
    sentences = [f"New rows come from {GENERATORS[record['generator']]}."]
    fresh = record["identifiers"]
    if fresh:
        sentences.append(f"Identifiers, which get fresh values: {show_all(fresh)}.")
    names = [own["name"] for own in record["columns"] if own["kind"] == "ignored"]
    if text := [name for name in names if name not in fresh]:
        sentences.append(f"Free text, which is left empty: {show_all(text)}.")
    return sentences

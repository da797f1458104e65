"""Help that many classes share, written once and shown in full by each."""

import inspect
import re
import textwrap
from collections.abc import Mapping


def document(kind: type, section: str, entries: Mapping[str, str]) -> None:
    """Add to a section of the class's docstring those `entries` that it lacks.

    An entry goes by its name, and is its type and then, on further lines, its meaning.
    """
    if not kind.__doc__ or not entries:
        return
    text, heading = inspect.cleandoc(kind.__doc__), f"{section}\n{'-' * len(section)}"
    parts = re.split(r"\n\n(?=\w+\n-+\n)", text)
    if heading not in text:
        later = ("Attributes\n", "Examples\n")
        parts.insert(len(parts) - sum(part.startswith(later) for part in parts[1:]), heading)
    at = next(at for at, part in enumerate(parts) if part.startswith(heading))
    named = {name for line in re.findall(r"^\w[\w, ]*", parts[at], re.M) for name in line.split()}
    for name, entry in entries.items():
        if not {name, f"{name},"} & named:
            form, _, meaning = entry.partition("\n")
            parts[at] += f"\n{name} : {form}\n{textwrap.indent(meaning, '    ')}".rstrip()
    kind.__doc__ = "\n\n".join(parts)

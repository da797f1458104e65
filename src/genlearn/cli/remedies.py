"""The library's messages name Python options. Here they become those of the command."""

import ast
import re
import shlex
from collections.abc import Collection

# Where an option's name is not simply the Python one.
_RENAMED = {
    "n_components": "components",
    "n_threads": "threads",
    "random_state": "seed",
    "rng": "seed",
    "sample_weight": "weights",
}

_QUOTED = r"""(?<!\w)'(?:[^'\\]|\\.)*'|(?<!\w)"(?:[^"\\]|\\.)*\""""
_VALUE = rf"{_QUOTED}|\{{[^{{}}]*\}}|\[[^\[\]]*\]|True|False|-?\d+(?:\.\d+)?|\.\.\."
# The reader's messages give both forms, as in `sheet=2 (--sheet 2)`.
_ASIDE = rf" \(--[\w-]+ (?:{_QUOTED}|[^\s()]+)\)"
_SETTING = rf"(?<![\w-])(?P<name>[a-z_]+)(?:(?P<is>=)(?P<value>{_VALUE})?(?:{_ASIDE})?)?"
# Quoted text is matched first so as to pass over it: it is the user's own.
_MENTION = re.compile(f"{_QUOTED}|{_SETTING}")


def _spelled(flag: str, literal: str | None) -> str:
    try:
        value = ast.literal_eval(literal or "...")
    except (ValueError, SyntaxError):
        return flag
    if value is ... or value is True:
        return flag
    if value is False:
        return f"--no-{flag[2:]}"
    if isinstance(value, dict):
        value = [f"{key}={own}" for key, own in value.items()]
    values = value if isinstance(value, list | set) else [value]
    words = ["..." if own is ... else shlex.quote(str(own)) for own in values] or ["''"]
    return " ".join(f"{flag} {word}" for word in words)


def in_command_line_terms(message: str, options: Collection[str]) -> str:
    """`options` are the names of the running command's parameters.

    >>> in_command_line_terms('Drop them, or pass unlabeled="use".', ["unlabeled"])
    'Drop them, or pass --unlabeled use.'
    """

    def translate(match: re.Match[str]) -> str:
        name = match["name"]
        option = _RENAMED.get(name, name)
        # Without a value, only a name that is no English word is surely an option's.
        if option not in options or not (match["is"] or "_" in name):
            return match[0]
        return _spelled("--" + option.replace("_", "-"), match["value"])

    return _MENTION.sub(translate, message)

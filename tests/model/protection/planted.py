"""A table of patients with a unique value of each kind planted, and ways to look for those."""

import base64
import json
import re
import zlib

import numpy as np
import pandas as pd

PEOPLE = 120
RARE_LEVELS = ["Lighthouse keeper", "Kuru", "Zzyzx"]
# The two largest incomes, the least, a fee that one person pays, and a code that fixes a price.
RARE_NUMBERS = [9876543.21, 7654321.09, 101.37, 37.77, 86421.0]
DETAILS = ["patient_id", "full_name", "contact", "phone", "ssn", "card", "address", "alias"]


def _words(rng, n):
    syllables = np.array([a + b for a in "bdgklmnprtvz" for b in "aeiou"])
    return ["".join(row).capitalize() for row in rng.choice(syllables, (n, 4))]


def _with_check_digit(number):
    digits = [int(digit) for digit in str(number)][::-1]
    total = sum(sum(divmod(2 * d, 10)) for d in digits[::2]) + sum(digits[1::2])
    return number * 10 + -total % 10


def patients(visits, seed=0):
    rng, n = np.random.default_rng(seed), PEOPLE
    first, last, streets = (_words(rng, n) for _ in range(3))
    town = rng.choice(["Ashby", "Brook", "Cole", "Dunn"], n).astype(object)
    plan = rng.choice([100.0, 200.0, 300.0], n)
    people = pd.DataFrame(
        {
            "patient_id": [f"PT{number}" for number in rng.choice(9 * 10**6, n, False) + 10**6],
            "full_name": [f"{a} {b}" for a, b in zip(first, last, strict=True)],
            "contact": [f"{a}.{b}@clinic.test".lower() for a, b in zip(first, last, strict=True)],
            "phone": rng.integers(2 * 10**9, 10**10, n),
            "ssn": [
                f"{a}-{b}-{c}" for a, b, c in rng.integers([100, 10, 1000], [899, 99, 9999], (n, 3))
            ],
            "card": [_with_check_digit(int(x)) for x in rng.integers(4 * 10**14, 5 * 10**14, n)],
            "address": [f"{i + 1} {street} Road" for i, street in enumerate(streets)],
            "alias": _words(rng, n),
            "job": rng.choice(["nurse", "clerk", "driver"], n).astype(object),
            "diagnosis": pd.Categorical(["Kuru", *rng.choice(["flu", "asthma"], n - 1)]),
            "town": town,
            "county": [{"Ashby": "East", "Brook": "East"}.get(name, "West") for name in town],
            "born": pd.Timestamp("1940-01-01") + pd.to_timedelta(rng.choice(25000, n, False), "D"),
            "income": rng.lognormal(10.5, 0.4, n).round(2),
            "fee": rng.choice([10.0, 20.0, 50.0], n),
            "plan": plan,
            "price": plan**2 / 1000,
        }
    )
    people.loc[1, "job"], people.loc[2, "town"] = "Lighthouse keeper", "Zzyzx"
    people.loc[[3, 4, 5], "income"] = RARE_NUMBERS[:3]
    people.loc[6, "fee"], people.loc[7, "plan"] = RARE_NUMBERS[3:]
    people.loc[7, "price"] = 5.0
    table = people.loc[people.index.repeat(visits)].reset_index(drop=True)
    table["notes"] = [f"Seen with {word} about the old trouble" for word in _words(rng, len(table))]
    table["pressure"] = (120 + 10 * (table.job == "clerk") + rng.normal(0, 5, len(table))).round()
    table["outcome"] = np.where(table.pressure + rng.normal(0, 5, len(table)) > 124, "ill", "well")
    return table


def secret_texts(table):
    columns = [name for name in (*DETAILS, "notes") if name in table]
    return {*RARE_LEVELS, *(str(value) for name in columns for value in table[name])}


def secret_numbers(table):
    """Every income is one person's own."""
    return np.concatenate([RARE_NUMBERS, table.income, table.phone, table.card])


def birth_dates_in(numbers, table):
    """There are so few days that a few are hit by chance."""
    born = (table.born - pd.Timestamp(0)).dt.total_seconds().unique()
    return int(np.isin(born, np.array(numbers, dtype=float)).sum())


def _unpacked(array):
    """As the manual describes a packed array."""
    packed = np.frombuffer(
        zlib.decompress(base64.b64decode(array.get("bytes") or array["planes"])), "u1"
    )
    packed = packed if "bytes" in array else packed.reshape(8, -1).T.ravel()
    return packed.view("<f8" if array["type"] == "floats" else "<i8").tolist()


def numbers_in(document):
    """All that a file's JSON or a pickle's records hold."""
    if isinstance(document, dict):
        if document.get("type") in ("floats", "integers") and "values" not in document:
            return _unpacked(document)
        document = list(document.values())
    if isinstance(document, np.ndarray):
        return document.ravel().tolist() if document.dtype.kind in "if" else []
    if isinstance(document, list | tuple):
        return [number for item in document for number in numbers_in(item)]
    return [document] if type(document) in (int, float) else []


def leaks_in_text(text, table):
    written = [re.escape(f"{number:.0f}"[:6]) for number in RARE_NUMBERS if number > 10_000]
    found = re.findall(
        rf"(?<![\w.+/])({'|'.join(written)})", re.sub(r"(?<=\d),(?=\d{3})", "", text)
    )
    return [secret for secret in secret_texts(table) if secret in text] + found


def leaks_in_numbers(numbers, table):
    """Real values, and anything the size of the planted outliers."""
    numbers = np.asarray(numbers, dtype=float)
    numbers = numbers[np.isfinite(numbers)]
    near = (abs(numbers[:, None] / RARE_NUMBERS[:2] - 1) < 0.01).any(axis=1) & (numbers % 3600 > 0)
    return sorted(set(numbers[np.isin(numbers, secret_numbers(table)) | near].tolist()))


def leaks_in_file(path, table):
    text = path.read_text()
    return leaks_in_text(text, table) + leaks_in_numbers(numbers_in(json.loads(text)), table)

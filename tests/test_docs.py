"""Every example in the README and the manual runs, and every link leads somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import genlearn as gl
from genlearn.cli import demo, main
from tests.support import data_path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    """Python blocks whole, and the `genlearn` commands of shell blocks, in the page's order."""
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    for language, code in blocks:
        if language == "python":
            yield code
        else:
            lines = (
                shlex.split(line, comments=True) for line in code.replace("\\\n", "").split("\n")
            )
            yield from (words[1:] for words in lines if words[:1] == ["genlearn"])


def needs_torch(example):
    return "gan.json" in example


def run(examples, page):
    namespace = {"__name__": "__main__"}
    for example in examples:
        if isinstance(example, str):
            exec(compile(example, page.name, "exec"), namespace)
        else:
            assert main(example) == 0, example


# Some examples show a warning on purpose.
@pytest.mark.filterwarnings("default::UserWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples(page))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    if page.name == "formulas.md":
        shutil.copy(data_path("lifetimes/imotor.csv"), tmp_path)
    monkeypatch.chdir(tmp_path)
    for table in (demo.PENGUINS, demo.LOSS):
        shutil.copy(table, tmp_path)
    if page.name == "deciding.md":
        shutil.copy(data_path("larger/credit.csv"), tmp_path)
        loss = re.findall(r"^```csv\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)[0]
        Path("credit_loss.csv").write_text(loss)
    run([example for example in examples(page) if not needs_torch(example)], page)


def test_examples_of_the_gan_run(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo.PENGUINS, tmp_path)
    page = ROOT / "docs" / "synthesis.md"
    run([example for example in examples(page) if needs_torch(example)], page)
    assert Path("gan.json").exists()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("name", gl.__all__)
def test_every_public_name_loads_and_is_in_the_reference(name):
    assert getattr(gl, name) is not None
    assert re.search(rf"`(gl\.)?{name}\b", (ROOT / "docs" / "api.md").read_text("utf-8"))

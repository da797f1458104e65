import pytest

import genlearn as gl
from tests.evaluation.reports.reading import Page


@pytest.fixture
def report(tmp_path):
    """Writes a report, checks that it stands alone, and reads it."""

    def written(thing, *data, **options):
        gl.report(thing, tmp_path / "page.html", *data, **options)
        page = Page(tmp_path / "page.html")
        assert all(address.startswith(("data:", "#")) for address in page.addresses)
        assert not {"script", "link", "b", "iframe"} & set(page.tags)
        return page

    return written

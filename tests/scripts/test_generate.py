"""The generated files match the API's contract."""

import pytest

from scripts.generate import render_files

pytestmark = pytest.mark.once


def test_generated_files_are_current():
    stale_paths = [str(path) for path, expected in render_files().items() if path.read_text("utf-8") != expected]
    assert not stale_paths, "Run `make generate`."

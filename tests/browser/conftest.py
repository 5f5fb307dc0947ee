import pytest
from playwright.sync_api import expect

from benchmarks.driving import PATIENCE, SCREEN, chromium


@pytest.fixture
def context(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    errors = []
    with chromium() as browser:
        context = browser.new_context(viewport=SCREEN, has_touch=True)
        context.set_default_timeout(PATIENCE / 3)
        expect.set_options(timeout=PATIENCE / 3)
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.on("request", lambda r: "://127.0.0.1:" in r.url or errors.append(r.url))
        yield context
    assert not errors

"""The progress bar."""

from types import SimpleNamespace

import pytest

import kelly_cvx as kc
from kelly_cvx import progress
from tests.support import forecast


@pytest.mark.parametrize("watched", [True, False])
def test_progress_shows_only_at_a_terminal(watched, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: watched)
    kc.solve(forecast())
    assert ("solve" in capsys.readouterr().err) == watched


def test_a_standard_error_that_can_only_be_written_to(monkeypatch):
    written = []
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr("sys.stderr", SimpleNamespace(write=written.append))
    assert kc.solve(forecast()).growth > 0
    assert not written

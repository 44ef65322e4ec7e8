import pytest

from cl_lightning.ledger import _settings


@pytest.fixture(autouse=True)
def few_features(monkeypatch):
    """Only to save time."""
    monkeypatch.setattr(_settings, "_FREQUENCIES", (48, 48))

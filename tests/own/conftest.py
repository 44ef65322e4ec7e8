import pytest


@pytest.fixture(autouse=True)
def no_plots(request, monkeypatch):
    """Drawing takes longer than these runs do."""
    if "plots" not in request.node.name and "story" not in request.node.name:
        monkeypatch.setattr("cl_lightning.cli._job.write_plots", lambda *arguments: None)

import io
import re
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from cl_lightning.learners import CNDPM, CURL, GDM, CloGAN, Ensgendel, EnsgendelPlus
from cl_lightning.learners.base import learner as base
from cl_lightning.runtime import console
from cl_lightning.scenarios import Scenario
from support import blobs, fit

LONG_LOOPS = {
    "training the GAN": lambda: CloGAN(epochs=2, width=1, batch_size=4),
    "training the mixture VAE": lambda: CURL(steps_per_task=2, hidden_sizes=[8], batch_size=4),
    "growing the semantic graph": lambda: GDM(epochs=2),
    "training the VAE of expert 1": lambda: CNDPM(vae_steps=2, classifier_steps=1, sleep_latent_draws=1),
    "training the VAEs": lambda: Ensgendel(rounds=2, max_epochs=1, wrap_samples=0),
    "COVER and UNCOVER": lambda: EnsgendelPlus(rank=2),
}


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(console, "_LOG_SECONDS", 0)
    monkeypatch.setattr(base, "Bar", lambda items, **options: console.Bar(items, **options | {"delay": 0}))


@pytest.mark.parametrize("activity", LONG_LOOPS)
def test_a_long_task_shows_its_progress_and_the_time_left(no_waiting, capsys, activity):
    fit(LONG_LOOPS[activity](), Scenario.from_tasks([blobs("ab", 4)]), enable_progress_bar=True)
    lines = capsys.readouterr().err.split("\n")
    for share in (" 50%", "100%"):
        assert any(re.match(rf"{activity}: {share} \d+/\d+ \[\d\d:\d\d<\d\d:\d\d", line) for line in lines)


def test_a_trainer_without_a_progress_bar_keeps_the_learner_quiet(no_waiting, capsys):
    fit(GDM(epochs=2), Scenario.from_tasks([blobs("ab", 4)]))
    assert "graph" not in capsys.readouterr().err


def test_any_label_can_be_printed_into_a_file_on_windows(cli, no_plots):
    Path("pets.csv").write_text(
        "x,label\n" + "".join(f"{x}.5,{'犬猫'[x > 14]}\n" for x in range(30)), "utf-8"
    )
    assert cli("scenario=table", "scenario.path=pets.csv", "learner=slda", "output_dir=run").code == 0
    for command in (["evaluate", "run", "pets.csv"], ["predict", "run", "pets.csv"]):
        with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)) as redirected:
            assert cli(*command).code == 0
        assert "猫" in redirected.buffer.getvalue().decode()

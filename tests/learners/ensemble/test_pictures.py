import json
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.image import imread

from cl_lightning.learners import Ensgendel, Finetune
from cl_lightning.reporting.wraps import WrapPictures
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import assert_same_state
from learners.ensemble.clusters import BOTH, SEP, stream, trained
from support import fit


def names(folder):
    return sorted(file.name for file in Path(folder).glob("*_task*.png"))


@pytest.mark.parametrize("make", BOTH)
def test_the_plane_shows_each_labels_region_once_it_exists_and_changes_nothing(make, tmp_path):
    assert_same_state(fit(make(), stream(SEP), WrapPictures(tmp_path)), trained(make, SEP))
    assert names(tmp_path) == ["wraps_task01.png", "wraps_task02.png"]
    pale_orange = 0.85 + 0.15 * np.array([1, 0.498, 0.055])
    first, second = (
        (abs(imread(tmp_path / name)[..., :3] - pale_orange).max(axis=2) < 0.01).mean()
        for name in names(tmp_path)
    )
    assert first == 0 and second > 0.05


def test_wrap_samples_are_drawn_for_tasks_with_an_uncover_and_change_nothing(tmp_path):
    def run(*callbacks):
        stripes = torch.eye(4)[:, None, :, None].expand(4, 1, 4, 4)
        tasks = [[(stripes[0], "a")] * 4, [(stripes[0], "b")] * 4, [(stripes[0], "b")] * 4]
        learner = Ensgendel(hidden_sizes=[16], lr=0.02, rounds=1, wrap_samples=20, epsilon_0=3, theta=0.4)
        return fit(learner, Scenario.from_tasks(tasks), *callbacks)

    assert_same_state(run(WrapPictures(tmp_path)), run())
    assert names(tmp_path) == ["uncover_task02.png"]


def test_other_learners_get_no_pictures(tmp_path):
    fit(Finetune(hidden_sizes=[4]), stream(SEP, count=5), WrapPictures(tmp_path))
    assert names(tmp_path) == []


def test_a_sweep_over_theta_and_epsilon_0_leaves_pictures_and_the_log_in_each_folder(cli):
    small = [
        "learner.rounds=1",
        "learner.lr=0.01",
        "scenario.samples_per_task=100",
        "learner.max_epochs=20",
        "output_dir=sweep",
    ]
    swept = ["learner.theta=0.3", "learner.epsilon_0=0,9"]
    assert cli("-m", "learner=ensgendel", "scenario=sep_gauss", *small, *swept).code == 0
    deleted = []
    for run in sorted(Path("sweep").glob("*epsilon_0*")):
        assert names(run / "plots") == ["wraps_task01.png", "wraps_task02.png"]
        log = [json.loads(line) for line in (run / "events.jsonl").read_text().splitlines()]
        deleted += [event["deleted"] for event in log if event["event"] == "uncover"]
    assert deleted == [0, 200]

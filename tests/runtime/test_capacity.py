from pathlib import Path

import pytest

from cl_lightning.runtime import capacity
from own_files import QUICK, write_digits

LARGE_IMAGES = ["scenario=folder", "scenario.path=images", "scenario.image_size=512"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["learner.hidden_sizes=[1000000,1000000]"], "the learner's weights"),
        (["learner=slda", "learner.features={name:random_projection,size:5000}"], "covariance of 5,000"),
        ([*LARGE_IMAGES, "learner=finetune", "learner.features=null"], "the ResNet's activations"),
        ([*LARGE_IMAGES, "learner.features=random_filters", "scenario.batch_size=99"], "at a time"),
        (
            [
                *LARGE_IMAGES,
                "learner=reservoir",
                "learner.network=mlp",
                "learner.hidden_sizes=[1]",
                "learner.features=null",
                "scenario.batch_size=1",
            ],
            "exemplars",
        ),
    ],
)
def test_a_size_that_cannot_fit_is_refused_before_training(cli, monkeypatch, settings, cause):
    monkeypatch.setattr(capacity, "total_memory", lambda: 10**8)
    for digit in (0, 1):
        write_digits(f"images/{digit}", digit, count=45)
    done = cli(*settings, *QUICK, "output_dir=run")
    assert done.code == 1
    assert "GB of memory" in done.err
    assert cause in done.err
    assert not Path("run/last.ckpt").exists()


def test_running_out_of_memory_all_the_same_gets_a_message(cli, monkeypatch):
    monkeypatch.setattr(capacity, "total_memory", lambda: float("inf"))
    done = cli("learner.hidden_sizes=[1000000000000000]", *QUICK, "output_dir=run")
    assert (done.code, "The memory ran out" in done.err) == (1, True)

import pytest
import torch

from cl_lightning.config.build import build_learner
from cl_lightning.learners import CoPE, Finetune
from cl_lightning.testing import check_learner
from support import OWN_LEARNERS, compose, slow_but

# Only to save time: the checks are the same for every learner.
SMALLER = {
    "steps_per_task": 80,
    "vae_steps": 20,
    "classifier_steps": 20,
    "hidden_sizes": [32, 32],
    "memory_passes": 8,
}


def factory(name):
    config = compose(f"learner={name}")
    config["learner"].update({key: value for key, value in SMALLER.items() if key in config["learner"]})
    if name == "slda":
        config["learner"]["features"] = {"name": "whitened_patches", "filters": 8, "combinations": 8}
    return lambda: build_learner(config)


@pytest.mark.parametrize("name", slow_but(OWN_LEARNERS, "cope"))
def test_keeps_every_promise(name):
    check_learner(factory(name))


@pytest.mark.slow
def test_the_resnet_with_augmentation_and_averaging_keeps_them_too():
    def make():
        return CoPE(
            network="resnet18", augment=["crop", "colour"], ema_decay=0.5, momentum=0.5, memory_size=8
        )

    check_learner(make, input_shape=(1, 9, 9), samples_per_class=10, min_accuracy=0)


@pytest.mark.slow
@pytest.mark.xdist_group("ranks")
def test_check_learner_tells_ranks_that_differ_without_lightnings_banners(capfd, caplog):
    with pytest.raises(AssertionError, match=r"Broken promise.*Two ranks"):
        check_learner(lambda: RankDependent(hidden_sizes=[32], iterations=3), ranks=True)
    assert caplog.text == ""
    assert capfd.readouterr().err == ""


@pytest.mark.slow
@pytest.mark.xdist_group("ranks")
def test_cope_keeps_them_on_two_ranks():
    check_learner(factory("cope"), ranks=True)


class RankDependent(Finetune):
    def learn(self, x, y):
        super().learn(x.flip(-1) if self.global_rank else x, y)


class Unseeded(Finetune):
    def learn(self, x, y):
        generator = torch.Generator()
        generator.seed()
        super().learn(x + torch.rand(x.shape, generator=generator), y)


class ChangedByPredicting(Finetune):
    def forward(self, x):
        next(self.network.parameters()).data += 1e-3
        return super().forward(x)


class Deaf(Finetune):
    def learn(self, x, y):
        if self.num_classes <= 2:
            super().learn(x, y)


class Crashing(Finetune):
    def learn(self, x, y):
        raise KeyError("missing")


class Unsaved(Finetune):
    count = 0

    def learn(self, x, y):
        self.count += 1
        self.optimize(self.loss(self.embed(x), y) * (1 + self.count / 100))


@pytest.mark.parametrize(
    ("learner", "promise"),
    [
        (Unseeded, "same seed"),
        (ChangedByPredicting, "Predicting"),
        (Deaf, "late class"),
        (Unsaved, "resumes"),
        (Crashing, "trains and saves: KeyError"),
    ],
)
def test_check_learner_names_the_broken_promise(learner, promise):
    with pytest.raises(AssertionError, match=f"Broken promise.*{promise}"):
        check_learner(lambda: learner(hidden_sizes=[32], iterations=3))

import pytest
import torch
from torch import nn

from cl_lightning.learners import Ensgendel
from cl_lightning.networks.vae import MLPVAE, VAE, ConvVAE
from cl_lightning.reporting import RunFolder
from cl_lightning.runtime import Checkpointer
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import assert_same_state
from learners.ensemble.clusters import (
    ADD,
    EXP,
    INC,
    SEP,
    events,
    points,
    quick_ensgendel,
    share,
    stream,
    trained,
)
from support import fit, real_source


@pytest.fixture(scope="module")
def after_inc():
    return trained(quick_ensgendel, INC)


def held_by(learner, label, cluster):
    return learner.in_wraps(points(cluster))[:, learner.classes.index(label)].float().mean()


def test_uncover_takes_a_revised_cluster_out_of_its_old_wrap(after_inc):
    assert held_by(after_inc, 1, "g") < 0.05
    assert min(held_by(after_inc, 0, "g"), held_by(after_inc, 0, "r"), held_by(after_inc, 1, "b")) > 0.7


def test_the_log_says_who_uncovered_what_was_deleted_and_whether_train_converged():
    learner = trained(quick_ensgendel, [{"g": "old", "r": "old"}, {"g": "new"}])
    (pool,), (uncover,) = events(learner, "wrap_samples"), events(learner, "uncover")
    assert pool["label"] == "old" and 90 <= pool["passed"] <= pool["drawn"]
    assert (uncover["step"], uncover["label"], uncover["by"]) == (2, "old", "new")
    assert uncover["deleted"] > 0 and uncover["deleted"] + uncover["rehearsed"] == 60 * uncover["calls"]
    assert all(0 < event["converged"] <= event["calls"] == 3 for event in events(learner, "cover"))


def test_without_uncover_a_revised_cluster_stays_in_its_old_wrap():
    tasks = [{"g": 0}, {"g": 1}]
    ensgen = trained(quick_ensgendel, tasks, unlearn=False)
    assert not events(ensgen, "uncover") and held_by(ensgen, 0, "g") > 0.7
    assert held_by(trained(quick_ensgendel, tasks), 0, "g") < 0.1


def test_rehearsal_keeps_an_old_cluster_that_is_lost_without_it():
    assert held_by(trained(quick_ensgendel, EXP), 0, "r") > 0.7
    assert held_by(trained(quick_ensgendel, EXP, unlearn=False, wrap_samples=0), 0, "r") < 0.1


def test_a_vae_that_nothing_contradicts_is_left_alone():
    learner = trained(quick_ensgendel, [{"r": 0, "g": 1}])
    before = [parameter.clone() for parameter in learner.units[learner.classes.index(0)].parameters()]
    fit(learner, stream([{"g": 1}], first_seed=5))
    assert_same_state(list(learner.units[learner.classes.index(0)].parameters()), before)


def test_theta_bounds_the_wrap_and_the_wrap_samples(after_inc, monkeypatch):
    sizes = []
    for theta in (0.02, 0.2, 1.0):
        monkeypatch.setattr(after_inc, "theta", theta)
        torch.manual_seed(0)
        samples = after_inc.draw_wrap_samples(0, 500)
        assert not len(samples) or after_inc.in_wraps(samples)[:, 0].all()
        sizes.append(len(samples))
    assert sizes[0] < sizes[1] < sizes[2]


@pytest.mark.parametrize(("epsilon_0", "deleted"), [(0, 0), (100, 7)])
def test_epsilon_0_decides_how_many_of_the_n_wrap_samples_are_deleted(epsilon_0, deleted):
    learner = trained(quick_ensgendel, SEP, epsilon_0=epsilon_0, wrap_samples=7, rounds=1)
    (uncover,) = [event for event in events(learner, "uncover") if event["step"] == 2]
    assert (uncover["deleted"], uncover["rehearsed"]) == (deleted, 7 - deleted)


def test_the_prediction_weight_moves_scores_but_not_wraps(after_inc, monkeypatch):
    x = points("g")
    scores, inside = after_inc.scores(x), after_inc.in_wraps(x)
    monkeypatch.setattr(after_inc, "prediction_weight", 0.0)
    assert (after_inc.scores(x) - scores).max() > 0.5
    assert torch.equal(after_inc.in_wraps(x), inside)


def test_train_stops_early_or_says_that_it_did_not_converge():
    (easy,) = events(trained(quick_ensgendel, ADD[:1], rounds=1, max_epochs=500), "cover")
    assert easy["converged"] == 1 and 0 < easy["epochs"] < 100
    (hard,) = events(trained(quick_ensgendel, ADD[:1], rounds=1, max_epochs=3, theta=1e-6), "cover")
    assert (hard["converged"], hard["epochs"]) == (0, 3)


def test_an_empty_pool_of_wrap_samples_is_a_warning():
    with pytest.warns(UserWarning, match="None of 900 draws lies in the wrap of label 0"):
        learner = trained(quick_ensgendel, ADD, theta=1e-6, max_epochs=1)
    assert events(learner, "wrap_samples")[0]["passed"] == 0


def test_a_rare_label_is_in_every_round():
    task = [(x, "common") for x in points("r", 2000)] + [(points("b", 1)[0], "rare")]
    learner = fit(quick_ensgendel(round_size=20), Scenario.from_tasks([task]))
    assert [event["calls"] for event in events(learner, "cover")] == [3, 3]
    assert share(learner, points("b"), "rare") > 0.9


def test_cover_and_uncover_can_be_overridden():
    class Stubborn(Ensgendel):
        def uncover(self, index, rival, task):
            return {"refused": len(task.of(rival))}

    learner = fit(quick_ensgendel(Stubborn), stream([{"g": 0}, {"g": 1}]))
    assert events(learner, "uncover")[0]["refused"] == 3 * 60
    assert held_by(learner, 0, "g") > 0.7


class Linear(VAE):
    latent_size = 1

    def __init__(self, shape):
        super().__init__()
        self.down, self.up = nn.Linear(shape[0], 2), nn.Linear(1, shape[0] + 1)

    def encode(self, x):
        return self.down(x).chunk(2, dim=1)

    def decode(self, z):
        out = self.up(z)
        return out[:, :-1], out[:, -1]


@pytest.mark.parametrize("vae", [Linear, Linear((3,))], ids=["factory", "template"])
def test_the_users_own_vae_is_trained_saved_and_loaded(vae, tmp_path):
    learner = fit(quick_ensgendel(vae=vae, lr=0.05), stream(ADD), Checkpointer(tmp_path))
    assert [type(unit) for unit in learner.units] == [Linear, Linear]
    assert share(learner, points("r"), 0) == share(learner, points("b"), 1) == 1
    assert_same_state(Ensgendel.load_from_checkpoint(tmp_path / "last.ckpt", vae=vae), learner)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_colour_images_get_the_convolutional_vae(precision):
    images = torch.randint(60, (2, 4, 3, 16, 16), generator=torch.Generator().manual_seed(0)).byte()
    images[0, :, 0] += 190
    images[1, :, 2] += 190
    task = [(x, label) for label in (0, 1) for x in images[label]]
    learner = fit(Ensgendel(rounds=1, max_epochs=8), Scenario.from_tasks([task]), precision=precision)
    assert isinstance(learner.units[0], ConvVAE) and learner.theta == 0.04
    assert learner.predict(images.flatten(0, 1)) == [0] * 4 + [1] * 4


@pytest.mark.slow
def test_with_its_defaults_it_keeps_the_airplanes_when_the_birds_arrive(cli, no_plots):
    real_source("cifar10")
    run = ["learner=ensgendel", "scenario=add_cifar021", "evaluator.at_task_end=false", "output_dir=run"]
    assert cli(*run, "scenario.download=false", "trainer=cpu").code == 0
    assert min(RunFolder("run").read_results()["subclass_accuracy"].values()) > 0.5


def test_grey_images_get_the_authors_mlp_and_values():
    learner = Ensgendel()
    learner.meet(Scenario.from_tasks([[(torch.zeros(1, 28, 28), 0)]]))
    assert isinstance(learner.make_unit(), MLPVAE)
    assert (learner.theta, learner.epsilon_0, learner.make_unit().latent_size) == (0.1, 4, 8)


def test_cover_can_have_a_stricter_stop_test_than_uncover():
    def epochs(**options):
        return sum(event["epochs"] for event in events(trained(quick_ensgendel, ADD, **options), "cover"))

    assert epochs(cover_tolerance=0) > epochs(cover_tolerance=0.2) == epochs(tolerance=0.2)


@pytest.mark.parametrize(("norm", "independent"), [("group", True), ("batch", False)])
def test_only_batch_norm_makes_a_code_depend_on_the_other_images(norm, independent):
    vae, x = ConvVAE((3, 16, 16), 4, norm).eval(), torch.rand(6, 3, 16, 16)
    assert torch.allclose(vae.encode(x)[0][:3], vae.encode(x[:3])[0], atol=1e-4) == independent

"""What the controller promises, for both kinds of wrap."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from cl_lightning import UserError
from cl_lightning.learners import Ensgendel, EnsgendelPlus, Learner
from cl_lightning.runtime import Checkpointer
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import assert_same_state
from learners.ensemble.clusters import (
    ADD,
    BOTH,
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
from support import fit

both = pytest.mark.parametrize("make", BOTH)


@both
@pytest.mark.parametrize("tasks", [ADD, EXP, INC, SEP], ids=["add", "exp", "inc", "sep"])
def test_every_cluster_ends_with_its_final_label(make, tasks):
    learner = trained(make, tasks)
    for cluster, label in {**tasks[0], **tasks[1]}.items():
        assert share(learner, points(cluster), label) >= 0.95


@both
def test_strict_prediction_answers_unknown_outside_every_wrap(make):
    learner = trained(make, ADD, strict=True)
    assert share(learner, points("far"), None) == 1
    assert min(share(learner, points("r"), 0), share(learner, points("b"), 1)) > 0.7
    x = torch.cat([points("r"), points("g"), 1.3 * points("b")])
    assert [answer is not None for answer in learner.predict(x)] == learner.in_wraps(x).any(dim=1).tolist()
    learner.strict = False
    assert share(learner, points("far"), None) == 0


@both
def test_a_revision_of_100_samples_under_one_label_in_a_later_fit(make, tmp_path):
    fit(make(), stream([{"r": "ant", "g": "ant", "b": "bee"}], count=200), Checkpointer(tmp_path))
    learner = Learner.load_from_checkpoint(tmp_path / "last.ckpt")
    fit(learner, stream([{"g": "bee"}], count=100, first_seed=7))
    for cluster, label in {"r": "ant", "g": "bee", "b": "bee"}.items():
        assert share(learner, points(cluster), label) >= 0.95
    assert (events(learner, "uncover")[-1]["label"], events(learner, "uncover")[-1]["by"]) == ("ant", "bee")


@both
def test_a_run_resumes_exactly_from_its_last_finished_task(make, tmp_path):
    class Killed(Exception):
        pass

    def die_in_the_third_task(index, task):
        counts = cover(index, task)
        if dying.steps_seen == 3:
            raise Killed
        return counts

    tasks, dying = [*INC, {"g": 1}], make()
    cover, dying.cover = dying.cover, die_in_the_third_task
    with pytest.raises(Killed):
        fit(dying, stream(tasks), Checkpointer(tmp_path))
    assert Learner.load_from_checkpoint(tmp_path / "last.ckpt").tasks_seen == 2
    assert_same_state(fit(make(), stream(tasks), ckpt_path=tmp_path / "last.ckpt"), trained(make, tasks))


@both
def test_a_very_large_task_arrives_as_a_seeded_sample(make):
    first, second = (fit(make(max_task_samples=50), stream(ADD[:1], count=3000)) for _ in range(2))
    assert first.samples_seen == 50
    assert_same_state(first, second)


@both
def test_a_removed_label_is_never_answered_and_can_return(make):
    learner = trained(make, ADD)
    learner.remove_label(0)
    assert share(learner, points("r"), 1) == 1 and learner.in_wraps(points("r")).shape == (100, 1)
    fit(learner, stream([{"g": 0}]))
    assert share(learner, points("g"), 0) == 1


@both
def test_scores_trace_to_a_graph_that_holds_for_other_inputs(make):
    learner = trained(make, SEP, strict=True)
    x = torch.cat([points("g", 5), points("far", 5), points("r", 5)])
    with torch.no_grad():
        graph = make_fx(lambda x: learner(x))(points("b", 15))
        torch.testing.assert_close(graph(x), learner.scores(x))


@pytest.mark.parametrize(
    ("cls", "key", "value"),
    [
        *((Ensgendel, "theta", value) for value in (0, -0.1, 1.01, float("nan"), "0.1")),
        (Ensgendel, "epsilon_0", -1),
        (Ensgendel, "wrap_samples", -1),
        (Ensgendel, "logit_loss", "hinge"),
        (Ensgendel, "vae", "gan"),
        (Ensgendel, "hidden_sizes", 5),
        (Ensgendel, "strict", "no"),
        (EnsgendelPlus, "coverage", 0),
        (EnsgendelPlus, "rank", 0),
        (EnsgendelPlus, "max_parts", 0),
        (EnsgendelPlus, "max_task_samples", 0),
    ],
)
def test_a_bad_setting_is_refused_by_name(cls, key, value):
    with pytest.raises(UserError, match=f"^{key} must be"):
        cls(**{key: value})


@both
@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("tasks", [ADD, [{"r": 0, "b": 1}]], ids=["one label", "two labels"])
def test_tasks_of_very_few_samples_are_learned(make, count, tasks):
    learner = fit(make(), stream(tasks, count=count))
    assert share(learner, points("r"), 0) == share(learner, points("b"), 1) == 1


@both
def test_one_sample_of_a_new_label_is_learned_beside_a_large_one(make):
    learner = fit(trained(make, ADD[:1]), stream([{"b": 1}], count=1))
    assert share(learner, points("r"), 0) == share(learner, points("b"), 1) == 1


@both
def test_a_sample_under_two_labels_is_left_out_unless_one_label_is_commoner(make):
    tied, outvoted = points("far", 1)[0], points("g", 1)[0]
    task = [*stream([{"r": 0, "b": 1}]).tasks[0], (tied, 0), (tied, 1), *[(outvoted, 1)] * 40, (outvoted, 0)]
    with pytest.warns(UserWarning, match="3 of the task's 163 samples are left out"):
        learner = fit(make(), Scenario.from_tasks([task]))
    assert events(learner, "ambiguous") == [{"event": "ambiguous", "step": 1, "samples": 3}]
    assert learner.predict([outvoted]) == [1] and not learner.in_wraps(tied[None]).any()


@both
def test_a_task_of_nothing_but_ties_leaves_the_wraps_as_they_were(make):
    learner, x = trained(make, ADD), points("g", 10)
    before = learner.scores(x)
    with pytest.warns(UserWarning, match="20 of the task's 20 samples"):
        fit(learner, Scenario.from_tasks([[(sample, label) for sample in x for label in (0, 1)]]))
    assert torch.equal(learner.scores(x), before)


def images(scale, shape):
    return Scenario.from_tasks([[(scale * x, 0) for x in torch.rand(4, *shape)]])


@pytest.mark.parametrize("scale", [255, -1])
def test_pixels_outside_the_range_of_the_vae(scale):
    with pytest.raises(UserError, match=r"range from .* but the VAE expects \[0.0, 1.0\]"):
        fit(Ensgendel(), images(scale, (3, 16, 16)))
    with pytest.warns(UserWarning, match=r"are for pixels in \[0, 1\]"):
        fit(Ensgendel(rounds=1, max_epochs=1, hidden_sizes=[4]), images(scale, (1, 4, 4)))


@pytest.mark.parametrize(
    ("learner", "scale", "shape", "message"),
    [
        (lambda: Ensgendel(vae="conv"), 1, (1, 28, 28), "multiples of 16"),
        (lambda: Ensgendel(vae=lambda shape: torch.nn.Identity()), 1, (3,), "must give a .*VAE"),
        (quick_ensgendel, 1e25, (3,), "diverged"),
        (EnsgendelPlus, 1e25, (3,), "too large"),
        (EnsgendelPlus, 0, (1, 16, 16), "blank"),
    ],
)
def test_inputs_that_cannot_be_learned_stop_with_the_reason(learner, scale, shape, message):
    with pytest.raises(UserError, match=message):
        fit(learner(), images(scale, shape))

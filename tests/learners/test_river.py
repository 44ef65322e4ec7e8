import pickle
from pathlib import Path

import pytest
import torch

from cl_lightning import Run, UserError
from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import Learner, RiverLearner
from cl_lightning.runtime import Checkpointer
from cl_lightning.runtime.checkpoints import read_checkpoint, write_checkpoint
from cl_lightning.scenarios import GeneratedScenario, Scenario, StreamScenario
from support import blobs, fit, inputs_of

river = pytest.importorskip("river.api")
SMALL = {"options": {"n_models": 2, "grace_period": 10}, "seed": 3}


def stream(**options):
    return GeneratedScenario("hyperplane", length=200, seed=0, **options)


@pytest.mark.parametrize("delay", [0, 7])
def test_the_score_is_that_of_rivers_own_loop(delay):
    evaluator, scenario = Evaluator(warm_up=delay + 1), stream(batch_size=1, label_delay=delay)
    fit(RiverLearner(**SMALL), scenario, evaluator)
    samples = [(dict(enumerate(x.tolist())), label) for x, label in scenario.tasks[0]]
    model = river.forest.ARFClassifier(**SMALL["options"], seed=3)
    # River counts the sample itself in a delay, and leaves out the answers of a model that knows nothing.
    theirs = river.evaluate.progressive_val_score(samples, model, river.metrics.Accuracy(), delay=delay + 1)
    assert evaluator.results()["prequential_accuracy"] == pytest.approx(theirs.get())


def test_a_seed_decides_the_model_and_neither_predicting_nor_resuming_changes_it(tmp_path):
    x = inputs_of(stream().tasks[0][:50])
    expected = fit(RiverLearner(**SMALL), stream()).scores(x)
    assert torch.equal(fit(RiverLearner(**SMALL), stream(), Evaluator()).scores(x), expected)
    fit(RiverLearner(**SMALL), stream(), Checkpointer(tmp_path), max_steps=7)
    resumed = fit(RiverLearner(**SMALL).trust(), stream(), ckpt_path=tmp_path / "last.ckpt")
    assert torch.equal(resumed.scores(x), expected)
    assert not torch.equal(fit(RiverLearner(**{**SMALL, "seed": 4}), stream()).scores(x), expected)


def test_categories_arrive_one_hot_and_missing_cells_not_at_all(tmp_path):
    class Listening(river.dummy.NoChangeClassifier):
        def learn_one(self, x, y):
            heard.append(x)

    heard, rows = (
        [],
        [f"{'red' if row % 2 else 'blue'},{row % 7 + 0.5 if row else ''},{row % 2}" for row in range(40)],
    )
    (tmp_path / "s.csv").write_text("\n".join(["colour,size,label", *rows]))
    fit(RiverLearner(model=Listening()), StreamScenario(tmp_path / "s.csv"))
    assert 0 not in heard[0] and heard[1][0] == 1.5
    blue, red, again = ({key: value for key, value in sample.items() if key} for sample in heard[:3])
    assert blue == again != red and sum(blue.values()) == sum(red.values()) == 1


def test_a_pipeline_for_two_labels_learns_two_and_refuses_a_third():
    model = river.preprocessing.StandardScaler() | river.linear_model.LogisticRegression()
    learner = fit(RiverLearner(model=model), Scenario.from_tasks([blobs("ab")]))
    assert learner.predict(inputs_of(blobs("ab", 1))) == ["a", "b"]
    with pytest.raises(UserError, match="only two labels"):
        fit(learner, Scenario.from_tasks([blobs("c")]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "forest.ARFClasifier"}, "Did you mean forest.ARFClassifier"),
        ({"model": "os.system"}, "no classifier"),
        ({"model": "forest.ARFRegressor"}, "no classifier"),
        ({"options": {"trees": 3}}, "Check learner.options"),
        ({"model": 3}, "must be a classifier"),
    ],
)
def test_what_is_no_classifier_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        RiverLearner(**arguments)


class Marker:
    """Leaves a file behind when it is unpickled."""

    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.usefixtures("no_plots")
def test_a_checkpoint_is_unpickled_only_with_trust(cli):
    settings = ["learner=river", "learner.model=naive_bayes.GaussianNB", "scenario=sea", "scenario.length=40"]
    assert cli("-m", *settings, "trainer.max_steps=2", "output_dir=sweep").code == 0
    (folder,) = (file.parent for file in Path("sweep").rglob("last.ckpt"))
    x = torch.zeros(1, 3)
    assert Run(folder, trust=True).learner.predict(x) == Learner.load_from_checkpoint(
        folder / "last.ckpt"
    ).trust().predict(x)

    checkpoint = read_checkpoint(folder / "last.ckpt")
    checkpoint["state_dict"]["_extra_state"]["model"] = torch.tensor(list(pickle.dumps(Marker()))).byte()
    write_checkpoint(checkpoint, folder / "last.ckpt")
    (folder / "results.json").unlink()
    for command in (
        ["evaluate", folder],
        [f"resume={folder}"],
        [f"init_from={folder}", "scenario=sea"],
        ["-m", *settings, "trainer.max_steps=2", "output_dir=sweep"],
    ):
        done = cli(*command)
        assert done.code == 1 and "as a pickle" in done.err, command
    with pytest.raises(UserError, match=r"trust\(\) first"):
        Learner.load_from_checkpoint(folder / "last.ckpt").predict(x)
    with pytest.raises(UserError, match=r"trust\(\) first"):
        resumed = RiverLearner(model="naive_bayes.GaussianNB", seed=0)
        fit(
            resumed, GeneratedScenario(length=40, symmetric_noise=0.1, seed=0), ckpt_path=folder / "last.ckpt"
        )
    assert not Path("unpickled").exists()

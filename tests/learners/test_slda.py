import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cl_lightning import UserError
from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import SLDA
from cl_lightning.learners._discriminant import ClassStatistics
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import assert_same_state
from support import blobs, fit, inputs_of

PATCHES = {"name": "whitened_patches", "filters": 16, "warmup": 120}


def digits(start, stop):
    x, y = load_digits(return_X_y=True)
    images = torch.tensor(x * 15, dtype=torch.uint8).view(-1, 1, 8, 8)
    return list(zip(images[start:stop], y[start:stop].tolist(), strict=True))


def accuracy(learner, samples):
    return np.mean(np.array(learner.predict(inputs_of(samples))) == [label for _, label in samples])


@given(st.sampled_from([1, 5, 300]), st.integers(1, 40), st.sampled_from([0, 100]), st.integers(0, 99))
def test_statistics_in_any_blocks_give_textbook_lda(size, block, offset, seed):
    generator = torch.Generator().manual_seed(seed)
    y = torch.randperm(40, generator=generator) % 3
    x = torch.randn(40, size, generator=generator) + y[:, None] + offset
    statistics = ClassStatistics(size)
    for _ in range(3):
        statistics.add_class()
    for features, classes in zip(x.split(block), y.split(block), strict=True):
        statistics.add(features, classes)

    means = torch.stack([x[y == index].double().mean(0) for index in range(3)])
    covariance = (x - means[y]).T @ (x - means[y]) / 40
    covariance += torch.diag(0.5 * size / 40 * (covariance.diag() + 0.01 * means.var(0, correction=0)))
    gaps = x[:, None] - means
    expected = -0.5 * (gaps @ covariance.inverse() * gaps).sum(2)
    scores = statistics.solve(0.5).scores(x).double()
    torch.testing.assert_close(scores - scores[:, :1], expected - expected[:, :1], atol=0.02, rtol=1e-3)


def test_order_and_block_size_do_not_matter():
    samples = digits(0, 400)
    in_turn = fit(
        SLDA(features="identity"), Scenario.from_tasks([sorted(samples, key=lambda s: s[1])], shuffle=False)
    )
    mixed = fit(SLDA(features="identity", block_size=30), Scenario.from_tasks([samples]))
    x = inputs_of(digits(400, 500))
    columns = [mixed.classes.index(label) for label in in_turn.classes]
    torch.testing.assert_close(in_turn.scores(x), mixed.scores(x)[:, columns], atol=0.01, rtol=1e-3)


def test_predicting_during_warm_up_and_within_blocks_changes_nothing():
    def run(*callbacks):
        scenario = Scenario.from_tasks([digits(0, 300)], test=digits(300, 330))
        return fit(SLDA(features=PATCHES, block_size=70), scenario, *callbacks)

    evaluator = Evaluator(every=5)
    assert_same_state(run(evaluator).state_dict(), run().state_dict())
    assert evaluator.history[1]["accuracy"] > 0.6, "100 samples, all still waiting, must count"


def test_patches_beat_pixels_and_no_sample_is_kept():
    train, test = digits(0, 1000), digits(1000, 1797)
    patches, pixels = (
        fit(SLDA(features=name), Scenario.from_tasks([train])) for name in ("auto", "identity")
    )
    assert accuracy(patches, test) > accuracy(pixels, test) + 0.03 > 0.9
    assert patches.waiting_x.numel() == 0
    assert patches.memory_bytes() < 0.6 * 4 * patches.features.size**2


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_unscaled_tables_one_class_at_a_time_match_logistic_regression(load):
    gaps = []
    for seed in range(3):
        x, test_x, y, test_y = train_test_split(*load(return_X_y=True), test_size=0.3, random_state=seed)
        tasks = [[(row, label) for row in x[y == label].astype(np.float32)] for label in np.unique(y)]
        ours = fit(SLDA(), Scenario.from_tasks(tasks)).predict(test_x.astype(np.float32))
        offline = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y)
        gaps.append(offline.score(test_x, test_y) - np.mean(ours == test_y))
    assert np.mean(gaps) < 0.03


def test_one_sample_a_class_and_a_single_class():
    assert fit(SLDA(), Scenario.from_tasks([blobs("a", 1)])).predict(inputs_of(blobs("b", 1))) == ["a"]
    learner = fit(SLDA(), Scenario.from_tasks([blobs("abc", 1)]))
    assert accuracy(learner, blobs("abc", seed=1)) > 0.9


@pytest.mark.parametrize("max_steps", [-1, 4])
def test_a_removed_label_is_forgotten_even_while_its_samples_wait(max_steps):
    learner = fit(SLDA(), Scenario.from_tasks([blobs("abc")]), max_steps=max_steps)
    index = learner.classes.index("b")
    learner.predict(inputs_of(blobs("b")))
    learner.remove_label("b")
    assert not learner.statistics.means[index].any()
    assert index not in learner.waiting_y
    assert accuracy(learner, blobs("ac", seed=1)) == 1
    assert accuracy(fit(learner, Scenario.from_tasks([blobs("b")])), blobs("abc", seed=1)) == 1


@pytest.mark.slow
def test_it_exports_to_onnx_without_its_covariance(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    features = {**PATCHES, "filters": 64, "combinations": 32, "mirror": True}
    learner = fit(SLDA(features=features), Scenario.from_tasks([digits(0, 200)]))
    x, file = inputs_of(digits(200, 207)), tmp_path / "slda.onnx"
    expected = learner.scores(x)
    shapes = ({0: torch.export.Dim("batch")},)
    torch.onnx.export(learner.eval(), (x[:3],), file, dynamo=True, dynamic_shapes=shapes, external_data=False)
    session = onnxruntime.InferenceSession(file)
    for count in (1, 7):
        (scores,) = session.run(None, {"x": x[:count].numpy()})
        np.testing.assert_allclose(scores, expected[:count], atol=0.05, rtol=1e-3)
    assert file.stat().st_size < learner.statistics.scatter.nbytes / 2


def test_bad_input_is_named():
    with pytest.raises(UserError, match="too large"):
        fit(SLDA(features="identity"), Scenario.from_tasks([[(torch.zeros(3, 100, 100), 0)]]))
    with pytest.raises(UserError, match="NaN"):
        fit(SLDA(), Scenario.from_tasks([[*blobs("a"), (torch.full((6,), torch.nan), "a")]]))
    with pytest.raises(UserError, match="shrinkage"):
        SLDA(shrinkage=-1)


@pytest.mark.parametrize("scale", [1e-20, 1e-25, 1e-32, 1e-42])
def test_a_feature_whose_variance_underflows_does_not_decide(scale):
    samples = [(x * torch.tensor([1, 1, 1, 1, 1, scale]), label) for x, label in blobs("abc")]
    learner = fit(SLDA(), Scenario.from_tasks([samples]))
    assert learner.predict(inputs_of(samples)) == [label for _, label in samples]


def test_a_scatter_that_rounding_has_made_indefinite_is_still_solved():
    statistics, x = ClassStatistics(2), torch.tensor([[0.0, 0], [1, 1], [5, 5], [6, 6]])
    for _ in range(2):
        statistics.add_class()
    statistics.add(x, torch.tensor([0, 0, 1, 1]))
    statistics.scatter[1] *= 1.01
    assert statistics.solve(0).scores(x).argmax(1).tolist() == [0, 0, 1, 1]
    statistics.scatter.fill_(torch.inf)
    with pytest.raises(UserError, match="too large to square"):
        statistics.solve(0)

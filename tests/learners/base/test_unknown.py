import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cl_lightning.evaluation import Evaluator, metrics
from cl_lightning.learners import SLDA, CoPE, EnsgendelPlus
from cl_lightning.scenarios import Scenario
from support import blobs, fit, inputs_of


def test_auroc_equals_scikit_learns_with_ties():
    scores, truth = np.random.default_rng(0).integers(0, [[5], [2]], (2, 200))
    assert metrics.auroc(scores[truth == 1], scores[truth == 0]) == pytest.approx(
        roc_auc_score(truth, scores)
    )
    assert metrics.auroc(scores, []) is None


@pytest.mark.parametrize(
    "make", [lambda: CoPE(hidden_sizes=[64], momentum=0.5, iterations=3), SLDA, EnsgendelPlus]
)
def test_a_calibrated_learner_rejects_a_new_class_and_few_known_samples(make):
    learner = fit(make(), Scenario.from_tasks([blobs("abc", 40)]))
    learner.calibrate_unknown(inputs_of(blobs("abc", 200, seed=1)), false_rejection=0.1)
    assert 30 <= learner.predict(inputs_of(blobs("abc", 200, seed=2))).count(None) <= 90
    assert learner.predict(inputs_of(blobs("z", 100))).count(None) >= 90


def test_the_evaluator_scores_the_classes_still_to_come():
    test, evaluator = blobs("abcd", 30, seed=1), Evaluator(unknown=True)
    fit(SLDA(), Scenario.from_tasks([blobs("ab"), blobs("cd")], test), evaluator)
    best = fit(SLDA(), Scenario.from_tasks([blobs("ab")])).scores(inputs_of(test)).amax(1)
    expected = pytest.approx(roc_auc_score([label in "ab" for _, label in test], best))
    assert [row["unknown_auroc"] for row in evaluator.history] == [expected, None]
    assert evaluator.results()["unknown_auroc"] == expected

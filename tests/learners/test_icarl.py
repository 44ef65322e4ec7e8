import torch
from pytorch_lightning import Callback

from cl_lightning.learners import ICaRL
from cl_lightning.learners.icarl import herd
from cl_lightning.scenarios import Scenario
from support import blobs, fit, inputs_of


def test_herding_is_the_greedy_choice_of_the_paper():
    features = torch.randn(40, 5, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    chosen = []
    for _ in range(40):
        left = [row for row in range(40) if row not in chosen]
        chosen.append(min(left, key=lambda row: (features[[*chosen, row]].mean(0) - features.mean(0)).norm()))
    assert herd(features, 7).tolist() == chosen[:7]
    assert herd(features, 99).tolist() == chosen


def test_older_lists_are_cut_to_their_first_entries_and_the_last_task_gets_exemplars():
    learner = fit(ICaRL(memory_size=12, hidden_sizes=[16]), Scenario.from_tasks([blobs("ab")]))
    first = learner.exemplars.x.clone()
    fit(learner, Scenario.from_tasks([blobs("cd")]))
    old = learner.exemplars
    assert old.y.bincount().tolist() == [3, 3, 3, 3]
    assert torch.equal(old.x[:6], first[[0, 1, 2, 6, 7, 8]])
    assert len(learner.pool) == 0
    torch.testing.assert_close(old.notes, learner.network(old.x))
    x = inputs_of(blobs("abcd", 2, seed=1))
    means = old.notes.view(4, 3, -1).mean(1)
    torch.testing.assert_close(learner.scores(x), -torch.cdist(learner.network(x), means).square())


def test_distillation_holds_the_outputs_on_old_classes():
    x = inputs_of(blobs("ab", seed=1))

    def drift(weight):
        learner = ICaRL(hidden_sizes=[16], distillation=weight, max_classes=4)
        before = fit(learner, Scenario.from_tasks([blobs("ab", 100)])).network(x).softmax(1)
        after = fit(learner, Scenario.from_tasks([blobs("cd", 200)])).network(x).softmax(1)
        return (after - before).abs().mean()

    assert drift(10) < drift(0) / 3


def test_the_running_task_is_predicted_before_it_has_exemplars():
    answers = []

    class Ask(Callback):
        def on_train_batch_end(self, trainer, learner, *_):
            answers.append(learner.predict(inputs_of(blobs("abcd", 1, seed=1))))

    fit(ICaRL(hidden_sizes=[16]), Scenario.from_tasks([blobs("ab"), blobs("cd")]), Ask())
    assert answers[5] == list("abcd")

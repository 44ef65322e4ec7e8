import warnings

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback, seed_everything
from torch import nn
from torch.utils.data import DataLoader

from cl_lightning import Trainer, UserError
from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import GEM, GSS, CoPE, CoPECE, CoPEUncover, Finetune, ICaRL, Learner, Reservoir
from cl_lightning.memory import Exemplars
from cl_lightning.scenarios import Scenario, SplitScenario
from cl_lightning.testing import assert_same_state
from support import blobs, fit, inputs_of


class Recorder(Learner):
    needs_task_boundaries = True

    def __init__(self):
        super().__init__()
        self.calls = []

    def on_task_start(self, task):
        self.calls.append(f"start {task}")

    def learn(self, x, y):
        self.calls.append(len(x))

    def on_task_end(self, task):
        self.calls.append(f"end {task}")


@pytest.mark.parametrize("options", [{}, {"max_epochs": 1}, {"max_epochs": 5}, {"min_epochs": 2}])
def test_25_samples_in_batches_of_10_are_all_seen_once(options):
    scenario = Scenario.from_tasks([blobs("a", 25), blobs("b", 3)])
    assert fit(Recorder(), scenario, **options).calls == [
        "start 0",
        10,
        10,
        5,
        "end 0",
        "start 1",
        3,
        "end 1",
    ]


def test_a_stock_trainer_is_enough_and_can_be_used_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    learner, trainer = CoPE(memory_size=50, momentum=0.5), Trainer()
    with warnings.catch_warnings(record=True) as caught:
        trainer.fit(learner, datamodule=Scenario.from_tasks([blobs("ab", 50)]))
    assert [str(warning.message) for warning in caught] == []
    saved = CoPE.load_from_checkpoint(next(tmp_path.rglob("*.ckpt")))
    assert_same_state(saved.cpu(), learner.cpu())
    trainer.fit(learner, datamodule=Scenario.from_tasks([blobs("cd", 50)]))
    assert learner.predict(inputs_of(blobs("abcd", 1))) == list("abcd")


def test_max_steps_counts_stream_batches_whatever_the_iterations():
    assert fit(CoPE(iterations=3), SplitScenario(), max_steps=4).steps_seen == 4


@pytest.mark.parametrize("classes", [2, 7])
def test_embedding_size_is_independent_of_the_class_count(classes):
    learner = fit(CoPE(embedding_size=13), Scenario.from_tasks([blobs(range(classes), 2)]))
    assert learner.prototypes.shape == (classes, 13)


def test_evaluating_at_every_step_or_never_leaves_the_same_weights_statistics_and_memory():
    def run(*callbacks):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 4))
        scenario = Scenario.from_tasks([blobs("ab"), blobs("cd")], blobs("abcd", seed=1))
        return fit(CoPE(network=network, memory_size=12), scenario, *callbacks)

    watched = run(Evaluator(every=1, prequential=True))
    assert watched.network[1].num_batches_tracked == 8
    assert_same_state(watched, run())


@pytest.mark.parametrize("kind", [CoPE, CoPECE, Reservoir, Finetune])
def test_untrained_and_one_class_learners_are_evaluated_and_predict_only_what_they_saw(kind):
    scenario = Scenario.from_tasks([blobs("a"), blobs("bc")], blobs("abc"))
    assert Evaluator().evaluate(kind(), scenario)["accuracy"] == 0
    learner = fit(kind(), scenario, max_steps=1)
    assert set(learner.predict(50 * torch.randn(200, 6))) == {"a"}
    assert Evaluator().evaluate(learner, scenario)["subclass_accuracy"] == {"a": 1, "b": 0, "c": 0}


def test_a_changed_class_order_reports_the_users_labels():
    scenario = SplitScenario(class_order=[7, 3, 9, 0])
    learner = fit(CoPE(momentum=0.9, iterations=3), scenario)
    test = scenario.curriculum.source.test
    assert set(learner.classes[:2]) == {7, 3}
    for digit in (7, 3, 9, 0):
        assert np.mean(np.array(learner.predict(test.inputs[test.subclasses == digit])) == digit) > 0.8


def test_the_seed_decides_the_result_and_the_callers_random_state_is_left_alone(monkeypatch):
    def prototypes(**seed):
        return fit(CoPE(**seed), Scenario.from_tasks([blobs("ab")], seed=0)).prototypes

    monkeypatch.setenv("PL_GLOBAL_SEED", "0")
    state = torch.get_rng_state()
    assert torch.equal(prototypes(seed=1), prototypes(seed=1))
    assert not torch.equal(prototypes(seed=1), prototypes(seed=2))
    assert torch.equal(torch.get_rng_state(), state)
    seed_everything(2)
    assert torch.equal(prototypes(), prototypes(seed=2))


def test_prototypes_move_in_on_train_batch_end_before_any_callback_looks():
    seen = []

    class Spy(CoPE):
        def training_step(self, *arguments):
            super().training_step(*arguments)
            seen.append(self.prototypes.clone())

    class First(Callback):
        def on_train_batch_end(self, trainer, learner, *_):
            seen.append(not torch.equal(seen.pop(), learner.prototypes))

    fit(Spy(), Scenario.from_tasks([blobs("ab", 15)]), First())
    assert seen == [True] * 3


def test_with_several_iterations_prototypes_count_replay_each_time_and_the_batch_once():
    counts = []

    class Spy(CoPE):
        def after_batch(self, step):
            counts.append(len(step.result[1]))
            super().after_batch(step)

    fit(Spy(iterations=3, replay_batch_size=4), Scenario.from_tasks([blobs("ab", 10)]))
    assert counts == [10, 10 + 3 * 4]


@pytest.mark.parametrize("kind", [CoPE, Reservoir])
def test_the_fused_step_equals_autograd_and_yields_to_anyone_who_wants_gradients(kind):
    norms = []

    class WantsGradients(Callback):
        def on_before_optimizer_step(self, trainer, learner, optimizer):
            norms.append(learner.network[1].weight.grad.norm())

    def run(*callbacks):
        return fit(kind(), SplitScenario(samples_per_task=30), *callbacks, precision="64-true")

    assert_same_state(run(), run(WantsGradients()), tolerance=1e-12)
    assert len(norms) == 15
    assert min(norms) > 0


def test_an_overridden_loss_is_used():
    class Frozen(CoPE):
        def loss(self, outputs, y):
            return 0 * super().loss(outputs, y)

    short, long = (fit(Frozen(), SplitScenario(), max_steps=steps) for steps in (1, 5))
    assert_same_state(short.network, long.network)


def test_under_bf16_only_the_network_is_in_low_precision():
    seen = set()

    class Spy(CoPE):
        def loss(self, outputs, y):
            seen.add(("loss", outputs.dtype, torch.is_autocast_enabled("cpu")))
            return super().loss(outputs, y)

    network = nn.Linear(6, 8)
    network.register_forward_hook(
        lambda module, _, out: seen.add(("net", out.dtype)) if module.training else None
    )
    fit(Spy(network=network), Scenario.from_tasks([blobs("ab")]), precision="bf16-mixed")
    assert seen == {("net", torch.bfloat16), ("loss", torch.float32, False)}


def test_outputs_grow_between_fits_but_not_during_one():
    learner = fit(Reservoir(ema_decay=0.5), Scenario.from_tasks([blobs("ab", 50)]))
    fit(learner, Scenario.from_tasks([blobs("cde", 100)]))
    assert learner.predict(inputs_of(blobs("abcde", 1))) == list("abcde")
    with pytest.raises(UserError, match=r"Label number 3 arrived at step 5.*max_classes"):
        fit(Reservoir(max_classes=2), Scenario.from_iterable(blobs("abc")))


def test_labels_can_be_renamed_and_removed():
    learner = fit(CoPE(momentum=0.5), Scenario.from_tasks([blobs("abc", 60)], shuffle=False))
    learner.rename_labels({"a": 1})
    learner.remove_label("b")
    assert learner.classes == [1, "c"]
    assert learner.predict(inputs_of(blobs("ac", 1))) == [1, "c"]
    assert len(learner.memory) == 120
    with pytest.raises(UserError, match="no label 'b'"):
        learner.remove_label("b")
    with pytest.raises(UserError, match="would merge two labels"):
        learner.rename_labels({1: "c"})


def test_operational_memory_counts_weights_prototypes_and_uint8_exemplars():
    learner = fit(CoPE(hidden_sizes=[], embedding_size=5, memory_size=30), SplitScenario())
    assert learner.memory_bytes() == 4 * (64 * 5 + 5) + 4 * 10 * 5 + 30 * (64 + 8)


@pytest.mark.parametrize("size", [0, 1, 10**12])
def test_any_memory_size_works(size):
    learner = fit(CoPECE(memory_size=size), Scenario.from_tasks([blobs("ab")]))
    assert len(learner.memory) == min(size, 40)


def test_a_loss_that_is_not_finite_is_reported_with_its_step():
    class Diverges(Finetune):
        def loss(self, outputs, y):
            return super().loss(outputs, y) * (torch.nan if self.steps_seen >= 7 else 1)

    with pytest.raises(UserError, match="became nan at step 7"):
        fit(Diverges(), SplitScenario())


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.zeros(1, 8, 8, dtype=torch.uint8), "single sample"),
        (torch.full((2, 1, 8, 8), 200.0), "trained on uint8"),
        (torch.full((2, 1, 8, 8), torch.nan), "NaN"),
        ([None], "numeric"),
    ],
)
def test_inputs_that_would_be_misread_are_refused(x, message):
    with pytest.raises(UserError, match=message):
        fit(CoPE(), SplitScenario(), max_steps=1).predict(x)


def test_misuse_is_refused_before_training():
    with pytest.raises(UserError, match="trains on a Scenario"):
        Trainer(logger=False, max_epochs=1).fit(CoPE(), DataLoader(blobs("a")))
    with pytest.raises(UserError, match="limit_train_batches"):
        fit(CoPE(), SplitScenario(), limit_train_batches=5)
    with pytest.raises(UserError, match="needs task boundaries"):
        fit(Recorder(), SplitScenario(paradigm="data"))
    with pytest.raises(UserError, match=r"shape \[1, 8, 8\], and these are float of shape \[6\]"):
        fit(fit(CoPE(), SplitScenario(), max_steps=1), Scenario.from_tasks([blobs("a")]))
    with pytest.raises(UserError, match="network cannot take"):
        fit(CoPE(network=nn.Linear(3, 3)), SplitScenario())


class HeadFirst(nn.Module):
    def __init__(self, after=lambda outputs: outputs):
        super().__init__()
        self.head, self.body, self.after = nn.Linear(2, 2), nn.Linear(6, 2), after

    def forward(self, x):
        return self.after(self.head(self.body(x)))


def test_the_layer_that_gives_the_outputs_is_widened_or_else_the_network_is_left_alone():
    widths = []

    class Told(Finetune):
        def on_outputs_added(self):
            widths.append(self.output_size)

    network, scenario = HeadFirst(), Scenario.from_tasks([blobs("abc")])
    fit(Told(network=network), scenario)
    assert (network.body.out_features, network.head.out_features, widths) == (2, 3, [3])
    network = HeadFirst(lambda outputs: outputs @ torch.eye(2))
    before = network(torch.ones(1, 6))
    with pytest.raises(UserError, match="2 outputs for 3 classes"):
        fit(Finetune(network=network), scenario)
    assert torch.equal(network(torch.ones(1, 6)), before)


@pytest.mark.parametrize("kind", [Reservoir, CoPEUncover, GEM, GSS, ICaRL])
def test_repeated_epochs_store_each_sample_once(kind):
    learner = fit(kind(hidden_sizes=[8]), Scenario.from_tasks([blobs("ab", 7), blobs("cd", 7)], epochs=3))
    if hasattr(learner, "memory"):
        x = learner.memory.get(learner.memory.slots())[0]
    else:
        x = torch.cat([module.x for module in learner.modules() if isinstance(module, Exemplars)])
    assert len(x) == len(x.unique(dim=0)) == 28


def test_a_learner_knows_its_last_batch_and_its_first_passes():
    class Noting(Recorder):
        def learn(self, x, y):
            self.calls.append((self.first_pass, self.stream_position.last_new, self.last_batch))

    calls = fit(Noting(), Scenario.from_tasks([blobs("a", 5), blobs("b", 15)], epochs=2)).calls
    flags = ["".join(str(int(flag)) for flag in call) for call in calls if isinstance(call, tuple)]
    assert flags == ["100", "000", "100", "110", "000", "001"]

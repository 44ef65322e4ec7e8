import math
from functools import partial

import pytest
import torch
from pytorch_lightning import Callback
from torch import nn, optim

from cl_lightning import UserError
from cl_lightning.learners import GEM, MIR, CoPE, Finetune, Learner, Reservoir
from cl_lightning.runtime import Checkpointer
from cl_lightning.runtime.checkpoints import HEADER, read_checkpoint, write_checkpoint
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import assert_same_state
from support import blobs, fit

SMALL = {"hidden_sizes": [8], "lr": 0.002}
ADAGRAD = {"_target_": "torch.optim.Adagrad", "lr_decay": 0.1}


def stream():
    return Scenario.from_tasks([blobs("ab"), blobs("cd")])


class Each(Callback):
    def __init__(self, action):
        self.action = action

    def on_train_batch_start(self, trainer, learner, batch, batch_idx):
        self.action(trainer.optimizers[0], learner, batch_idx)


@pytest.mark.parametrize(
    ("keys", "literal"),
    [
        ({"weight_decay": 2, "optimizer_momentum": 0.9}, partial(optim.SGD, weight_decay=2, momentum=0.9)),
        ({"weight_decay": 2}, partial(optim.SGD, weight_decay=2)),
        ({"optimizer": "adamw", "optimizer_momentum": 0.5}, partial(optim.AdamW, betas=(0.5, 0.999))),
        ({"optimizer": "rmsprop"}, optim.RMSprop),
        ({"optimizer": ADAGRAD}, partial(optim.Adagrad, lr_decay=0.1)),
        (
            {"optimizer": lambda weights, lr: optim.Adamax(weights, 2 * lr)},
            lambda w, lr: optim.Adamax(w, 2 * lr),
        ),
    ],
)
def test_the_keys_give_torchs_own_steps(keys, literal):
    learner, scenario, plain = Finetune(**SMALL, **keys), stream(), Finetune(**SMALL)
    fit(learner, scenario)
    plain.meet(scenario)
    optimizer = literal(plain.network.parameters(), lr=SMALL["lr"])
    for x, labels in stream().train_dataloader():
        optimizer.zero_grad()
        y = torch.tensor([learner.classes.index(label) for label in labels])
        nn.functional.cross_entropy(plain.network(x), y).backward()
        optimizer.step()
    assert_same_state(learner.network, plain.network, tolerance=1e-6)


@pytest.mark.parametrize(
    ("scheduler", "shares"),
    [
        ("cosine", [(1 + math.cos(math.pi * step / 8)) / 2 for step in range(8)]),
        ("linear", [1 - step / 8 for step in range(8)]),
        ({"_target_": "torch.optim.lr_scheduler.StepLR", "step_size": 5}, [1] * 5 + [0.1] * 3),
    ],
)
def test_a_schedule_spans_the_stream_and_reaches_the_fused_step(scheduler, shares):
    def set_rate(optimizer, learner, step):
        optimizer.param_groups[0]["lr"] = SMALL["lr"] * shares[step]

    by_hand = fit(Finetune(**SMALL), stream(), Each(set_rate))
    assert_same_state(fit(Finetune(**SMALL, scheduler=scheduler), stream()), by_hand, tolerance=1e-7)
    with pytest.raises(AssertionError):
        assert_same_state(fit(Finetune(**SMALL), stream()), by_hand, tolerance=1e-5)


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        (CoPE, {"optimizer": "adamw", "scheduler": "one_cycle"}),
        (MIR, {"optimizer_momentum": 0.9, "scheduler": "cosine"}),
        (GEM, {"optimizer": partial(optim.Adagrad, lr_decay=0.1), "scheduler": optim.lr_scheduler.LinearLR}),
    ],
)
def test_a_run_stopped_by_max_steps_resumes_exactly_and_loads_without_arguments(tmp_path, kind, keys):
    path, unbroken = tmp_path / "last.ckpt", fit(kind(**SMALL, **keys), stream())
    for steps in (1, 5):
        fit(kind(**SMALL, **keys), stream(), Checkpointer(tmp_path), max_steps=steps)
        assert_same_state(fit(Learner.load_from_checkpoint(path), stream(), ckpt_path=path), unbroken)


@pytest.mark.parametrize("other", ["adam", ADAGRAD])
def test_a_checkpoint_from_before_the_keys_resumes_only_with_sgd(tmp_path, other):
    path = tmp_path / "last.ckpt"
    fit(Reservoir(**SMALL), stream(), Checkpointer(tmp_path), max_steps=2)
    checkpoint = read_checkpoint(path)
    del checkpoint[HEADER]["settings"]["optimizer"]
    write_checkpoint(checkpoint, path)
    assert_same_state(fit(Reservoir(**SMALL), stream(), ckpt_path=path), fit(Reservoir(**SMALL), stream()))
    with pytest.raises(UserError, match="optimizer was 'sgd'"):
        fit(Reservoir(**SMALL, optimizer=other), stream(), ckpt_path=path)


def test_adams_moments_count_as_memory_while_it_trains():
    sizes = []
    for name in ("sgd", "adam"):
        note = Each(lambda optimizer, learner, step: sizes.append(learner.memory_bytes()))
        fit(Finetune(**SMALL, optimizer=name), stream(), note, max_steps=2)
    assert sizes[3] == 3 * sizes[1] + 4 * 4  # and a step count for each of four tensors


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"optimizer": "adamv"}, "Did you mean adam"),
        ({"scheduler": "cos"}, "must be one of cosine"),
        ({"weight_decay": -1}, "weight_decay must be"),
        ({"optimizer": {"_target_": "torch.nn.Linear"}}, "no known subclass of torch's Optimizer"),
        ({"optimizer": ADAGRAD, "optimizer_momentum": 0.9}, "Cannot create the optimizer.*momentum"),
        ({"optimizer": {**ADAGRAD, "weight_decay": 1}, "weight_decay": 2}, "Drop one"),
        ({"scheduler": optim.lr_scheduler.ReduceLROnPlateau}, "needs a metric"),
    ],
)
def test_bad_keys_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        fit(Finetune(**SMALL, **keys), stream())


def test_keys_that_cannot_take_effect_are_named():
    class Own(Finetune):
        def configure_optimizers(self):
            return optim.Adam(self.network.parameters())

    with pytest.raises(UserError, match="own configure_optimizers"):
        fit(Own(weight_decay=0.1), stream())
    with pytest.raises(UserError, match="length of the stream"):
        fit(Finetune(scheduler="cosine"), Scenario.from_iterable(blobs("ab")))
    with pytest.warns(UserWarning, match="too high for adamw"):
        fit(Finetune(optimizer="adamw", scheduler="cosine"), Scenario.from_iterable(blobs("ab")), max_steps=2)


@pytest.mark.parametrize(
    "register",
    [
        lambda optimizer, layer, hook: optimizer.register_step_post_hook(hook),
        lambda optimizer, layer, hook: layer.register_full_backward_hook(hook),
        lambda optimizer, layer, hook: layer.register_forward_hook(hook),
        lambda optimizer, layer, hook: layer.weight.register_post_accumulate_grad_hook(hook),
    ],
)
def test_the_fused_step_yields_to_a_hook_that_comes_in_mid_stream(register):
    calls = []

    def at_sixth_batch(optimizer, learner, step):
        if step == 5:
            register(optimizer, learner.network[-1], lambda *_: calls.append(learner.steps_seen))

    fit(Finetune(**SMALL), stream(), Each(at_sixth_batch))
    assert calls == [6, 7, 8]


def test_a_loss_that_reads_the_weights_is_not_fused_whichever_module_defines_it():
    class Decayed(Finetune):
        def loss(self, outputs, y):
            return super().loss(outputs, y) + sum(each.square().sum() for each in self.network.parameters())

    Decayed.loss.__module__ = "cl_lightning.learners.decayed"
    assert_same_state(fit(Decayed(**SMALL), stream()), fit(Finetune(**SMALL, weight_decay=2), stream()), 1e-6)

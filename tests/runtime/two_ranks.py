"""Run by each of two ranks for test_ranks.py: `two_ranks.py FOLDER`. One start-up serves every case."""

import os
import signal
import sys

import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import EarlyStopping
from torch import nn

from cl_lightning import UserError
from cl_lightning.config.build import build_learner
from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import CoPE
from cl_lightning.runtime import Checkpointer, Interrupted
from cl_lightning.scenarios import Scenario, SplitScenario
from support import OWN_LEARNERS, blobs, compose, fit


def late_class():
    # In the second batch "c" is only in the last rank's rows, and the last batch has fewer rows than ranks.
    samples = blobs("ab", 9) + blobs("c", 3)
    return Scenario.from_tasks([samples], blobs("abc", 101, seed=1), shuffle=False)


def with_layer(layer):
    torch.manual_seed(0)
    return CoPE(network=nn.Sequential(nn.Linear(6, 8), layer, nn.Linear(8, 4)))


def shipped(name):
    return lambda: (
        build_learner(compose(f"learner={name}")),
        SplitScenario(samples_per_task=40, class_order=[0, 1, 2, 3]),
    )


CASES = {
    "late class": lambda: (CoPE(memory_size=0, iterations=2), late_class()),
    "batch norm": lambda: (with_layer(nn.BatchNorm1d(8)), late_class()),
    "dropout": lambda: (with_layer(nn.Dropout()), late_class()),
    **{name: shipped(name) for name in OWN_LEARNERS},
}


class RowCounter(Callback):
    def on_train_start(self, trainer, learner):
        self.rows = []
        if hasattr(learner, "network"):
            learner.network.register_forward_hook(
                lambda net, _, out: self.rows.append(len(out)) if net.training else None
            )


class SignalRankOne(Callback):
    def on_train_batch_start(self, trainer, learner, batch, index):
        if index == 1 and trainer.global_rank == 1:
            os.kill(os.getpid(), signal.SIGTERM)


def run_case(name, *callbacks, **options):
    evaluator, counter = Evaluator(), RowCounter()
    learner = fit(*CASES[name](), evaluator, counter, *callbacks, precision="64-true", **options)
    return {"state": learner.state_dict(), "results": evaluator.results(), "rows": counter.rows}


def with_lightnings_features(**options):
    scenario = SplitScenario(samples_per_task=40, class_order=[0, 1, 2, 3], validation=0.2)
    learner = CoPE(hidden_sizes=[8], optimizer_momentum=0.9, scheduler="one_cycle")
    stop = EarlyStopping("validation/accuracy", mode="max", min_delta=2, patience=2)
    fit(learner, scenario, stop, gradient_clip_val=0.1, val_check_interval=2, precision="64-true", **options)
    return learner.state_dict(), learner.trainer.test(learner, scenario, verbose=False)


if __name__ == "__main__":
    folder, rank = sys.argv[1], int(os.environ["LOCAL_RANK"])
    ddp = {"devices": 2, "strategy": "ddp"}
    found = {name: run_case(name, **ddp) for name in CASES}
    found["features"] = with_lightnings_features(**ddp)
    try:
        run_case("cope", Checkpointer(folder), SignalRankOne(), **ddp)
    except Interrupted:
        found["resumed"] = run_case("cope", ckpt_path=f"{folder}/last.ckpt", **ddp)
    for name, arguments in {
        "momentum": (CoPE(momentum=0.5 + rank / 10), late_class()),
        "seed": (CoPE(), SplitScenario(seed=rank)),
    }.items():
        try:
            fit(*arguments, **ddp)
        except UserError as error:
            found[f"other {name}"] = str(error)
    torch.save(found, f"{folder}/{rank}.pt")

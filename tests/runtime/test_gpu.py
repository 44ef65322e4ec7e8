import pytest
import torch
from pytorch_lightning import Callback

from cl_lightning.config.build import build_learner
from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import CoPE, Learner
from cl_lightning.runtime import Checkpointer
from cl_lightning.scenarios import Scenario, SplitScenario
from cl_lightning.testing import assert_same_state
from support import OWN_LEARNERS, blobs, compose, fit, needs_gpu

GPU = {"accelerator": "gpu", "devices": 1}


@needs_gpu
@pytest.mark.parametrize("name", OWN_LEARNERS)
def test_every_learner_trains_on_a_gpu_and_loads_on_the_cpu(name, tmp_path):
    evaluator, scenario = Evaluator(), SplitScenario(class_order=[0, 1, 2, 3])
    fit(build_learner(compose(f"learner={name}")), scenario, evaluator, Checkpointer(tmp_path), **GPU)
    fit(build_learner(compose(f"learner={name}")), scenario, reference := Evaluator())
    assert evaluator.results()["accuracy"] > reference.results()["accuracy"] - 0.15  # its draws are others
    on_cpu = Evaluator().evaluate(Learner.load_from_checkpoint(tmp_path / "last.ckpt"), scenario)
    assert on_cpu["accuracy"] == pytest.approx(evaluator.results()["accuracy"], abs=0.03)


@needs_gpu
def test_the_step_keeps_its_data_on_the_gpu_and_never_waits_for_it():
    class Strict(Callback):
        def on_train_batch_start(self, trainer, learner, batch, index):
            torch.cuda.set_sync_debug_mode("error" if 5 <= index < 15 else "default")
            assert batch[0].is_cuda
            assert index == 0 or learner.memory.sample(1)[0].is_cuda

    try:
        assert fit(CoPE(), SplitScenario(), Strict(), max_steps=20, **GPU).steps_seen == 20
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_gpu
def test_cuda_graphs_give_the_eager_result():
    eager, compiled = (
        fit(CoPE(iterations=2, compile=on), SplitScenario(), max_steps=40, **GPU) for on in (False, True)
    )
    assert_same_state(compiled, eager, tolerance=1e-2)


def test_compile_traces_only_the_first_batch_and_the_steady_shape(monkeypatch):
    graphs, real_compile = [], torch.compile

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(
        torch, "compile", lambda function, mode, **rest: real_compile(function, backend=backend, **rest)
    )
    scenario = Scenario.from_tasks([blobs("ab"), blobs("cd"), blobs("ef")])
    assert_same_state(fit(CoPE(compile=True), scenario), fit(CoPE(), scenario), tolerance=1e-4)
    assert len(graphs) == 2

"""Lightning's own features, on a learner and a scenario."""

import ast
import re
import shlex
import warnings
from datetime import timedelta

import pytest
import torch
from pytorch_lightning import Callback, LightningModule, Trainer, callbacks
from pytorch_lightning.loggers import Logger
from torch import nn
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader

from cl_lightning import UserError
from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import SLDA, CoPE, Finetune, Learner, Reservoir
from cl_lightning.runtime import Checkpointer
from cl_lightning.runtime.checkpoints import read_checkpoint, write_checkpoint
from cl_lightning.scenarios import Scenario, SplitScenario
from cl_lightning.testing import assert_same_state
from support import ROOT, blobs, fit, inputs_of

SMALL = {"hidden_sizes": [8]}
TEST = blobs("abcd", 5, seed=2)


def stream(**options):
    """Two tasks of four batches."""
    return Scenario.from_tasks([blobs("ab"), blobs("cd")], TEST, **options)


def trainer_after(learner, scenario, *added, **options):
    saves = any(isinstance(callback, callbacks.Checkpoint) for callback in added)
    return fit(learner, scenario, *added, enable_checkpointing=saves, **options).trainer


def weights(learner):
    return nn.utils.parameters_to_vector(learner.network.parameters()).detach()


class Recorder(Logger):
    name = version = "recorder"

    def __init__(self):
        super().__init__()
        self.rows = []

    def log_hyperparams(self, params):
        self.hyperparameters = dict(params)

    def log_metrics(self, metrics, step):
        self.rows.append((step, metrics))

    def series(self, key):
        return {step: row[key] for step, row in self.rows if key in row}


def test_only_one_file_uses_private_parts_of_lightning():
    module, trainer = LightningModule(), Trainer(logger=False)
    theirs = (module, trainer, trainer.strategy, trainer.precision_plugin, callbacks.ModelCheckpoint())
    private = {name for each in (*theirs, callbacks.EarlyStopping("a")) for name in dir(each)}
    private = {name for name in private - set(dir(nn.Module())) if re.match("_[^_]|.*_loop$", name)}
    found = {}
    for path in (ROOT / "cl_lightning").rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        own = "Learner" not in path.read_text(encoding="utf-8") and "learners" not in path.parts
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and node.attr in private:
                # An object of ours may have an attribute of the same name.
                if ast.unparse(node.value) != "self" or (not own and node.attr == "_trainer"):
                    found.setdefault(path.name, set()).add(node.attr)
            elif isinstance(node, ast.ImportFrom) and re.match("(pytorch_)?lightning", node.module or ""):
                for name in (name.name for name in node.names if name.name.startswith("_")):
                    found.setdefault(path.name, set()).add(name)
    assert {"fit_loop", "_trainer"} <= found.pop("lightning.py")
    assert found == {}


@pytest.mark.filterwarnings("ignore:You defined a `validation_step`")
@pytest.mark.parametrize("fails", [False, True])
def test_the_trainer_and_the_warning_filters_are_as_they_were(fails):
    class Failing(Callback):
        def on_train_batch_end(self, *_):
            if fails:
                raise KeyError

    def settings():
        names = (
            "max_epochs min_epochs limit_val_batches check_val_every_n_epoch gradient_clip_val should_stop"
        )
        plugins = trainer.strategy.checkpoint_io, dict(vars(trainer.precision_plugin))
        return [getattr(trainer, name) for name in names.split()], plugins, [*trainer.callbacks]

    added = [Failing(), callbacks.EarlyStopping("train/loss")]
    options = {"enable_checkpointing": False, "logger": False, "enable_progress_bar": False}
    trainer = Trainer(accelerator="cpu", min_epochs=2, gradient_clip_val=1, callbacks=added, **options)
    fit(Finetune(**SMALL), stream())  # imports may add filters
    before, filters = settings(), list(warnings.filters)
    try:
        trainer.fit(Finetune(**SMALL), datamodule=stream())
    except KeyError:
        assert fails
    assert settings() == before
    assert warnings.filters == filters
    with pytest.raises(UserError, match="trains on a Scenario"):
        trainer.gradient_clip_val, trainer.fit_loop.max_epochs = None, 1
        trainer.fit(Finetune(**SMALL), DataLoader(TEST))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"accumulate_grad_batches": 2}, "accumulate_grad_batches"),
        ({"overfit_batches": 2}, "overfit_batches"),
        ({"min_steps": 2}, "min_steps"),
        ({"check_val_every_n_epoch": 2}, "check_val_every_n_epoch"),
        ({"gradient_clip_val": 1.0}, "gradient_clip_val.*SLDA"),
        (callbacks.StochasticWeightAveraging(0.1), "StochasticWeightAveraging"),
        (callbacks.LearningRateFinder(), "LearningRateFinder"),
        (callbacks.ModelCheckpoint(train_time_interval=timedelta(1)), "train_time_interval"),
        (callbacks.ModelCheckpoint(every_n_epochs=2), "every_n_epochs"),
    ],
)
def test_what_cannot_work_is_refused_by_name(options, named):
    added, options = ([options], {}) if isinstance(options, Callback) else ([], options)
    with pytest.raises(UserError, match=named):
        trainer_after(SLDA(), stream(), *added, **options)


def test_model_checkpoint_keeps_the_best_evaluation_and_test_scores_it(tmp_path):
    best, evaluator = (
        callbacks.ModelCheckpoint(tmp_path, monitor="test/accuracy", mode="max"),
        Evaluator(every=1),
    )
    learner, scenario = Finetune(lr=0.5, **SMALL), stream()
    trainer = trainer_after(learner, scenario, evaluator, best)
    top, results = max(evaluator.history, key=lambda row: row["accuracy"]), evaluator.results()
    assert top["step"] < 8
    assert best.best_model_score == pytest.approx(top["accuracy"])
    (tested,) = trainer.test(learner, datamodule=scenario, ckpt_path="best", verbose=False)
    assert learner.steps_seen == top["step"]
    assert tested["test/accuracy"] == pytest.approx(Evaluator().evaluate(learner, scenario)["accuracy"])
    assert evaluator.results() == results
    trainer.save_checkpoint(tmp_path / "earlier weights.ckpt")
    with pytest.raises(UserError, match="no place in a stream"):
        fit(Finetune(lr=0.5, **SMALL), stream(), ckpt_path=tmp_path / "earlier weights.ckpt")


@pytest.mark.parametrize("by_lightning", [False, True])
def test_early_stopping_ends_the_stream_at_the_third_look(by_lightning):
    stop = callbacks.EarlyStopping("validation/accuracy", mode="max", min_delta=2, patience=2)
    added = [stop] if by_lightning else [stop, Evaluator(every=2, split="validation")]
    options = {"val_check_interval": 2} if by_lightning else {}
    scenario = Scenario.from_tasks([blobs("ab", 100)], validation=0.2)
    assert fit(Reservoir(**SMALL), scenario, *added, **options).steps_seen == 6


def test_validation_in_mid_stream_agrees_with_the_evaluator_and_changes_nothing():
    def learner():
        torch.manual_seed(0)
        return Reservoir(network=nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Linear(8, 4)))

    logger, evaluator = Recorder(), Evaluator(every=1, split="validation", name="mine")
    validated = fit(learner(), stream(validation=0.25), evaluator, logger=logger, val_check_interval=1)
    assert_same_state(validated, fit(learner(), stream(validation=0.25)))
    expected = list(logger.series("mine/accuracy").values())
    assert list(logger.series("validation/accuracy").values()) == pytest.approx(expected)
    with pytest.warns(UserWarning, match="val_check_interval has no effect"):
        fit(learner(), stream(), val_check_interval=2)


def test_loggers_get_the_settings_the_final_figures_and_one_axis():
    logger, evaluators = Recorder(), [Evaluator(every=1), Evaluator(split="validation")]
    learner, monitor = Reservoir(memory_size=17, **SMALL), callbacks.LearningRateMonitor("step")
    fit(learner, stream(validation=0.25), *evaluators, monitor, logger=logger, log_every_n_steps=1)
    assert logger.hyperparameters["memory_size"] == 17
    assert list(logger.series("test/accuracy")) == [1, 2, 3, 4, 5, 6]
    assert list(logger.series("lr-SGD")) == [0, 1, 2, 3, 4, 5]  # before each batch
    for evaluator in evaluators:
        assert logger.series(f"{evaluator.split}/final/forgetting") == {6: evaluator.results()["forgetting"]}


@pytest.mark.filterwarnings("ignore:Be aware that when using `ckpt_path`")
def test_evaluators_resume_together_and_from_the_key_of_earlier_releases(tmp_path):
    def run(*splits, **options):
        evaluators = [Evaluator(every=1, split=split) for split in splits]
        fit(SLDA(), stream(validation=0.25), *evaluators, Checkpointer(tmp_path), **options)
        return [evaluator.history for evaluator in evaluators]

    path, unbroken = tmp_path / "last.ckpt", run("validation", "test")
    run("validation", "test", max_steps=2)
    checkpoint = read_checkpoint(path)
    assert run("validation", "test", ckpt_path=path) == unbroken
    checkpoint["callbacks"] = {"Evaluator": checkpoint["callbacks"]["Evaluator[validation]"]}
    write_checkpoint(checkpoint, path)
    assert run("validation", ckpt_path=path) == unbroken[:1]


def test_stepping_the_optimiser_by_hand_counts_each_batch_once():
    class Manual(Finetune):
        def learn(self, x, y):
            for _ in range(2):
                self.manual_backward(self.loss(self.embed(x), y))
                self.optimizers().step()
                self.optimizers().zero_grad()

    learner = fit(Manual(**SMALL), stream(), max_steps=3)
    assert learner.steps_seen == learner.trainer.global_step == 3


@pytest.mark.parametrize(
    ("config", "by_hand", "halvings"),
    [
        ({"interval": "step"}, None, [0, 1, 2, 3, 4, 5, 6, 7]),
        ({"interval": "step", "frequency": 3}, None, [0, 0, 0, 1, 1, 1, 2, 2]),
        ({"interval": "epoch"}, None, [0, 0, 0, 0, 1, 1, 1, 1]),
        ({"interval": "epoch"}, "after_batch", [0, 1, 2, 3, 4, 5, 6, 7]),
        ({"interval": "step"}, "on_train_batch_end", [0, 1, 2, 3, 4, 5, 6, 7]),
    ],
)
def test_schedulers_are_stepped_unless_the_learner_does_it(config, by_hand, halvings):
    rates = []

    class Scheduled(Finetune):
        def configure_optimizers(self):
            assert self.trainer.estimated_stepping_batches == 8
            optimizer = torch.optim.SGD(self.network.parameters(), lr=0.5)
            scheduler = lr_scheduler.ExponentialLR(optimizer, 0.5)
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, **config}}

        def learn(self, x, y):
            rates.append(self.optimizers().param_groups[0]["lr"])
            super().learn(x, y)

    if by_hand:
        setattr(Scheduled, by_hand, lambda self, *_: self.lr_schedulers().step())
    fit(Scheduled(**SMALL), stream())
    assert rates == [0.5 ** (1 + count) for count in halvings]


def test_a_plateau_scheduler_that_nobody_steps_is_named():
    class Plateau(Finetune):
        def configure_optimizers(self):
            optimizer = super().configure_optimizers()
            return [optimizer], [lr_scheduler.ReduceLROnPlateau(optimizer)]

    with pytest.warns(UserWarning, match="ReduceLROnPlateau was never stepped"):
        fit(Plateau(**SMALL), stream())


@pytest.mark.parametrize(("algorithm", "order"), [("norm", 2), ("value", torch.inf)])
def test_clipping_limits_a_step_after_callbacks_have_seen_the_gradient(algorithm, order):
    class Look(Callback):
        def on_before_optimizer_step(self, trainer, learner, optimizer):
            self.start, self.largest = weights(learner), learner.network[1].weight.grad.abs().max()

    look, options = Look(), {"gradient_clip_val": 1e-3, "gradient_clip_algorithm": algorithm}
    learner = fit(Finetune(lr=1.0, **SMALL), stream(), look, max_steps=1, **options)
    assert (weights(learner) - look.start).norm(order) == pytest.approx(1e-3, rel=0.01)
    assert look.largest > 1e-2


class OneCycle(CoPE):
    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.network.parameters(), lr=self.lr, momentum=0.9)
        scheduler = lr_scheduler.OneCycleLR(
            optimizer, 0.1, total_steps=self.trainer.estimated_stepping_batches
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


@pytest.mark.filterwarnings("ignore:Be aware that when using `ckpt_path`")
@pytest.mark.parametrize("on_validation", [False, True])
def test_one_cycle_clipping_and_validation_resume_from_every_step(tmp_path, on_validation):
    def run(*added, **options):
        logger, evaluator = Recorder(), Evaluator(every=2)
        options |= {
            "gradient_clip_val": 0.1,
            "val_check_interval": 1 if on_validation else 2,
            "logger": logger,
        }
        trainer = trainer_after(OneCycle(**SMALL), stream(validation=0.25), evaluator, *added, **options)
        state = trainer.lightning_module.state_dict(), trainer.optimizers[0].state_dict()["state"]
        return [*state, evaluator.history], logger.series("validation/accuracy")

    when = {} if on_validation else {"every_n_train_steps": 1}
    unbroken, validated = run(callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **when))
    for step in range(1, 7):
        resumed, later = run(ckpt_path=tmp_path / f"step={step}.ckpt")
        assert_same_state(resumed, unbroken)
        assert later == {key: value for key, value in validated.items() if key >= step}


def test_a_run_with_validation_resumes_from_wherever_max_steps_stopped_it(tmp_path):
    def run(**options):
        logger, learner = Recorder(), CoPE(scheduler="one_cycle", **SMALL)
        options |= {"gradient_clip_val": 0.1, "val_check_interval": 2, "logger": logger}
        fit(learner, stream(validation=0.25), Checkpointer(tmp_path), **options)
        return learner, logger.series("validation/accuracy")

    unbroken, validated = run()
    for step in range(1, 6):
        earlier = run(max_steps=step)[1]
        resumed, later = run(ckpt_path=tmp_path / "last.ckpt")
        assert_same_state(resumed, unbroken)
        assert earlier | later == validated


def test_any_lightning_module_can_take_one_pass_over_a_scenario():
    class Plain(LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(6, 1)

        def training_step(self, batch, batch_idx):
            return self.layer(batch[0]).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert fit(Plain(), stream(), accumulate_grad_batches=2).trainer.global_step == 4


@pytest.mark.parametrize("paradigm", ["class", "task"])
def test_test_validate_and_predict_agree_with_the_evaluator_and_keep_the_position(tmp_path, paradigm):
    learner, scenario = Finetune(lr=0.3, **SMALL), stream(validation=0.25, paradigm=paradigm)
    trainer = trainer_after(learner, scenario, evaluator := Evaluator())
    results = evaluator.results()
    for data in (stream(validation=0.25, paradigm=paradigm), scenario):
        assert trainer.test(learner, data, verbose=False) == [
            {"test/accuracy": pytest.approx(results["accuracy"])}
        ]
        (validated,) = trainer.validate(learner, data, verbose=False)
        assert validated["validation/accuracy"] == pytest.approx(results["validation_accuracy"])
        (answers,) = trainer.predict(learner, data)
        assert sum(answer == label for answer, (_, label) in zip(answers, TEST, strict=True)) == round(
            20 * results["accuracy"]
        )
    assert trainer.predict(learner, DataLoader(TEST, batch_size=20)) == [learner.predict(inputs_of(TEST))]
    trainer.save_checkpoint(tmp_path / "after.ckpt")
    same = stream(validation=0.25, paradigm=paradigm)
    assert_same_state(
        fit(Finetune(lr=0.3, **SMALL), same, Evaluator(), ckpt_path=tmp_path / "after.ckpt"), learner
    )
    with pytest.raises(UserError, match="no validation samples"):
        trainer.validate(learner, stream())


def test_the_example_in_the_docs_runs(cli, no_plots):
    page = (ROOT / "docs/how-to/lightning.md").read_text(encoding="utf-8")
    names = {**vars(callbacks), **globals(), "SplitScenario": SplitScenario}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert_same_state(Learner.load_from_checkpoint("model.ckpt"), names["learner"].cpu())
    for command in re.findall("^cl-lightning (.*)", page, re.MULTILINE):
        done = cli(*shlex.split(command), "trainer=cpu", "trainer.max_steps=3")
        assert done.code == 0, done.err


def test_a_learner_is_saved_without_a_trainer_and_carries_on_but_does_not_resume(tmp_path):
    learner, path = fit(CoPE(**SMALL), stream()), tmp_path / "model.ckpt"
    learner.save(path)
    loaded = Learner.load_from_checkpoint(path)
    loaded.rename_labels({"a": "z"})
    loaded.save(path)
    learner.rename_labels({"a": "z"})
    assert_same_state(fit(Learner.load_from_checkpoint(path), stream()), fit(learner, stream()))
    with pytest.raises(UserError, match="no place in a stream"):
        fit(CoPE(**SMALL), stream(), ckpt_path=path)


def test_a_checkpoint_from_the_middle_of_a_step_does_not_resume(tmp_path):
    class Hasty(Callback):
        def on_train_batch_start(self, trainer, *_):
            trainer.save_checkpoint(tmp_path / "early.ckpt")

    fit(SLDA(), stream(), Hasty(), max_steps=2)
    with pytest.raises(UserError, match="between two batches"):
        fit(SLDA(), stream(), ckpt_path=tmp_path / "early.ckpt")


def test_a_second_fit_warns_if_the_trainer_has_no_steps_left():
    learner = fit(Finetune(**SMALL), stream(), max_steps=2)
    with pytest.warns(UserWarning, match="used up its max_steps=2"):
        learner.trainer.fit(learner, datamodule=stream())
    assert learner.steps_seen == 2

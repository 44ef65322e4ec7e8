"""A run folder's config.yaml may name only harmless code, unless the user trusts it."""

import sys
from pathlib import Path

import pytest

from cl_lightning import Run, UserError
from cl_lightning.config.trust import check_trusted
from cl_lightning.reporting import RunFolder
from own_files import train, write_clusters

pytestmark = pytest.mark.usefixtures("no_plots")

MODULE = """
import os
from pathlib import Path
from torch import nn

Path(__name__ + ".imported").touch()

class Net(nn.Identity): ...

def make():
    return Net()
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, with a module of the user's and a download that has modules too."""
    for name in ("project/ours", "project/theirs/run/inside", "project/theirs/beside", "library/elsewhere"):
        (file := tmp_path / f"{name}.py").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(MODULE)
    for folder in ("project", "library", "project/theirs/run"):
        monkeypatch.syspath_prepend(tmp_path / folder)
    monkeypatch.chdir(tmp_path / "project")
    yield
    for name in ("ours", "elsewhere"):
        sys.modules.pop(name, None)


def is_allowed(target, **arguments):
    config = {"learner": {"network": [{"_target_": target, **arguments}]}}
    try:
        check_trusted(RunFolder("theirs/run"), config, ["learner"])
    except UserError as error:
        assert "--trust" in str(error) and "learner.network.0" in str(error)
        return False
    return True


def test_models_our_classes_and_the_users_own_code_are_allowed(project):
    for target in [
        "cl_lightning.learners.CoPE",
        "cl_lightning.scenarios.TableScenario",
        "torch.nn.Linear",
        "torch.optim.AdamW",
        "torch.optim.lr_scheduler.OneCycleLR",
        "torchvision.models.resnet18",
        "ours.Net",
        "ours.make",
        "elsewhere.Net",
    ]:
        assert is_allowed(target), target


def test_all_else_is_refused_and_what_came_with_the_run_is_not_even_imported(project):
    for target in [
        "os.getcwd",
        "builtins.print",
        "torch.load",
        "pandas.read_pickle",
        "torch.nn.init.torch.load",
        "cl_lightning.cli.main",
        "cl_lightning.cli.os.getcwd",
        "ours.os.getcwd",
        "elsewhere.make",
        "inside.Net",
        "theirs.run.inside.Net",
        "theirs.beside.Net",
    ]:
        assert not is_allowed(target), target
    assert {file.stem for file in Path().glob("*.imported")} == {"ours", "elsewhere"}
    assert not is_allowed("torch.nn.Sequential", _args_="${oc.env:HOME}")


def test_timm_makes_models_but_opens_no_file(project):
    pytest.importorskip("timm")
    assert is_allowed("timm.create_model", model_name="resnet18")
    assert not is_allowed("timm.create_model", model_name="resnet18", checkpoint_path="theirs/run/x.pt")


def test_every_use_of_a_run_asks_for_trust_which_the_run_cannot_give_itself(cli):
    write_clusters("data.csv", {"a": "A", "b": "B"})
    train(cli, "run", "scenario=table", "scenario.path=data.csv", "learner=slda", "trainer.max_steps=2")
    folder, marker = RunFolder("run"), Path("marker")
    config = folder.read_config()
    touch = {"_target_": "pathlib.Path.touch", "_args_": [{"_target_": "pathlib.Path", "_args_": ["marker"]}]}
    folder.write_config({**config, "trust": True, "learner": {**config["learner"], "features": touch}})
    uses = ["predict run data.csv", "evaluate run", "evaluate run data.csv", "export run m.onnx"]
    for command in [*uses, "resume=run", "init_from=run remove=[A]"]:
        assert "add --trust" in cli(*command.split()).err
    with pytest.raises(UserError, match="trust=True"):
        _ = Run("run").learner
    assert not marker.exists()
    for command in ("predict run data.csv --trust", "init_from=run remove=[A] trust=true"):
        cli(*command.split())
        marker.unlink()

    # What only resuming would build stands in the way of nothing else, and Hydra takes no orders.
    folder.write_config({**config, "trainer": {**config["trainer"], "profiler": touch}})
    assert cli("predict", "run", "data.csv").code == 0
    assert "as trainer.profiler" in cli("resume=run").err
    folder.write_config({**config, "hydra": {"callbacks": {"mine": touch}}})
    assert cli("resume=run").code == 0 and not marker.exists()


def test_the_current_folder_is_not_searched_for_modules_if_it_is_a_run(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])
    for name in ("config.yaml", "last.ckpt"):
        Path(name).touch()
    cli("--version")
    assert not {"", str(tmp_path)} & set(sys.path)

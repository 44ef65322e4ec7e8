"""Run folders that earlier releases wrote open whole."""

import json
import shutil

import pytest

from cl_lightning.learners import Learner
from cl_lightning.reporting import RunFolder
from cl_lightning.runtime.checkpoints import CHECKPOINT_FORMAT, read_checkpoint
from cl_lightning.testing import assert_same_state
from support import ROOT

pytestmark = pytest.mark.usefixtures("no_plots")

RUNS = sorted((ROOT / "tests/fixtures").glob("format_*/*"))


def test_the_present_format_has_its_fixtures():
    assert f"format_{CHECKPOINT_FORMAT}" in {path.parent.name for path in RUNS}


@pytest.mark.parametrize("path", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_run_loads_scores_as_it_did_and_resumes(cli, path):
    run = RunFolder(shutil.copytree(path, "run"))
    before = run.read_results()
    learner = Learner.load_from_checkpoint(run.checkpoint)
    assert_same_state(learner.state_dict(), read_checkpoint(run.checkpoint)["state_dict"], tolerance=1e-5)
    now = json.loads(cli("evaluate", "run", "--json").out)
    assert now["subclass_accuracy"] == pytest.approx(before["subclass_accuracy"], abs=0.01)
    done = cli("resume=run")
    assert done.code == 0, done.err
    assert (before["finished"], run.read_results()["finished"]) == (False, True)

"""What `predict` and `export` share: a run's learner, with "unknown" calibrated if it is asked for."""

import argparse
from typing import TYPE_CHECKING

from cl_lightning.errors import UserError
from cl_lightning.reporting import RunFolder

if TYPE_CHECKING:
    from torch import Tensor

    from cl_lightning.learners import Learner

_MAX_CALIBRATION_SAMPLES = 2_000


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument(
        "--unknown",
        type=float,
        metavar="RATE",
        help='answer "unknown", as an empty label, for unfamiliar inputs and this share of familiar ones',
    )


def trained_learner(options: argparse.Namespace) -> "Learner":
    run = RunFolder.existing(options.run)

    from cl_lightning.config import _build
    from cl_lightning.data.intake import warn
    from cl_lightning.learners.base.learner import rejection_threshold

    learner = _build.load_learner(run)[0]
    if not learner.classes:
        raise UserError(f"The learner of {run.path} has no labels. Train it on some data first.")
    if reason := _build.why_incomplete(run):
        warn(reason)
    if options.unknown is not None:
        learner.unknown_threshold = rejection_threshold(_held_out_scores(run, learner), options.unknown)
    return learner


def _held_out_scores(run: RunFolder, learner: "Learner") -> "Tensor":
    """The best scores on samples of known labels: those that the run kept, or else its scenario's."""
    import numpy as np

    from cl_lightning.config import _build
    from cl_lightning.evaluation.held_out import read_held_out

    config = run.read_config()
    if (run.held_out.exists() and run.results_file.exists()) or _build.only_edits_labels(config):
        return read_held_out(run.held_out)[1]
    scenario = _build.build_scenario(config)
    learner.meet(scenario)
    samples, rows = scenario.held_out("validation")
    if len(rows) == 0:
        samples, rows = scenario.held_out("test")
    known = [key for key, label in scenario.curriculum.final_labels.items() if label in learner.classes]
    rows = rows[np.isin(samples.subclasses[rows], known)]
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MAX_CALIBRATION_SAMPLES])
    return learner.scores(samples.read(rows) if len(rows) else []).amax(1)

"""The default command: one run, or a sweep, composed by Hydra."""

from collections.abc import Sequence

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from cl_lightning.cli import _sweep, advice_on_interruption, exit_on_user_error
from cl_lightning.config.best import with_best_setting
from cl_lightning.config.compose import prepared
from cl_lightning.config.hydra_internals import run_application
from cl_lightning.config.overrides import with_first_choices
from cl_lightning.config.resolve import resolve
from cl_lightning.runs import Run


def run_job(composed: DictConfig) -> float | None:
    """In a sweep, it returns the objective for optimising sweepers."""
    hydra = HydraConfig.get()
    with advice_on_interruption():
        if hydra.mode == RunMode.MULTIRUN:
            return _sweep.run_job(composed)
        with exit_on_user_error():  # here, or Hydra would print a line of its own before the message
            config = with_best_setting(resolve(composed, hydra.runtime.choices), hydra.overrides.task)
            Run._from_config(config, when_trained=_print_summary)
    return None


def main(arguments: Sequence[str]) -> None:
    _sweep.Tally.latest = None
    with prepared(arguments) as for_hydra:
        run_application(with_first_choices(for_hydra), run_job)
    if _sweep.Tally.latest is not None:
        _sweep.Tally.latest.conclude()


def _print_summary(run: Run) -> None:
    print(f"\n{run.summary()}\nRun folder: {run.path}", flush=True)

"""Sweeps: each job does only what is missing, none takes the others down, and a table ends it."""

import enum
import math
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf, read_write

from cl_lightning.config.best import with_best_setting
from cl_lightning.config.earlier_run import check_same_run
from cl_lightning.config.overrides import without_first_choices
from cl_lightning.config.resolve import Config, resolve
from cl_lightning.errors import UserError
from cl_lightning.reporting import RunFolder
from cl_lightning.reporting.summary import accuracy_of
from cl_lightning.reporting.tables import with_direction
from cl_lightning.reporting.text import printable
from cl_lightning.reporting.tuning import Objective, winners
from cl_lightning.runs import check_gate
from cl_lightning.runtime.files import locked, write_text
from cl_lightning.runtime.launch import is_follower

_ERROR_FILE = "error.txt"
_OPTUNA_FILE = "optimization_results.yaml"


def run_job(composed: DictConfig) -> float | None:
    """One job, perhaps in another process or on another machine. A failure scores NaN, or ranks last."""
    hydra = HydraConfig.get()
    run = RunFolder(hydra.runtime.output_dir)
    objective = Objective.of(composed.objective, composed)  # type: ignore[arg-type]
    if searching := "BasicSweeper" not in hydra.sweeper._target_:
        objective.check_spares_test_data()
    if leads := not is_follower(composed.trainer):
        (run.path / _ERROR_FILE).unlink(missing_ok=True)
    try:
        with _failing_together():
            config = with_best_setting(resolve(composed, hydra.runtime.choices), hydra.overrides.task)
            results, note = _complete(config, run, side_by_side="joblib" in hydra.launcher._target_)
        if "learner" not in results:  # only the first rank has the results, and reports them
            return results["score"]
        score = objective.value(results)
        if not leads:
            return score
        check_gate(config, results, run)
        if score is None and (searching or composed.objective):
            raise UserError(f"The run has no {objective.key}. Set objective to a number in its results.json.")
    except Exception as error:
        reason = str(error) if isinstance(error, UserError) else traceback.format_exc()
        if leads:
            write_text(run.path / _ERROR_FILE, reason + "\n")
        print(f"{run.path.name}: failed{'' if leads else f' on this rank: {reason}'}", flush=True)
        worst = math.inf if objective.lower_is_better else -math.inf
        return worst if searching else math.nan  # Optuna would end the whole search at a NaN
    shown = f"accuracy {accuracy_of(results)}" if score is None else objective.describe(score)
    print(f"{run.path.name}: {shown}{note}", flush=True)
    return score


@contextmanager
def _failing_together() -> Iterator[None]:
    """Let an error through only if every connected rank has one, so that all can go on to the next job."""
    try:
        yield
    except Exception as error:
        if "torch" in sys.modules:
            from cl_lightning.runtime.cluster import all_ranks_failed

            if not all_ranks_failed():  # they wait for this one somewhere, until its process ends
                sys.exit(f"error: A rank failed without the others, so the sweep ends: {error}")
        raise


def _complete(config: Config, run: RunFolder, side_by_side: bool) -> tuple[dict[str, Any], str]:
    if run.has_progress and run.is_run:
        check_same_run(config, run)
        if run.results_file.exists():
            results = run.read_results()
            if _has_ended(config, results):
                stale = ", by code that has changed since" if _is_stale(config, results) else ""
                return results, f" (done before{stale})"
    import torch

    from cl_lightning.runs import run_in

    trainer = config["trainer"]
    trainer["enable_progress_bar"] &= not side_by_side
    shares_gpus = side_by_side and trainer["devices"] == 1 and trainer["accelerator"] != "cpu"
    with free_device(run.path.parent, torch.cuda.device_count() if shares_gpus else 0) as gpu:
        if gpu is not None:
            trainer["devices"] = [gpu]
        return run_in(run, config, may_continue=True), ""


def _has_ended(config: Config, results: dict[str, Any]) -> bool:
    """Whether the job reached the end of its stream or its max_steps, or a callback stopped it early."""
    trainer, limit_then = config["trainer"], results["settings"]["trainer"]["max_steps"]
    stopped_early = trainer["max_steps"] == limit_then and not trainer.get("max_time")
    return results["finished"] or results["steps"] == trainer["max_steps"] or stopped_early


def _is_stale(config: Config, results: dict[str, Any]) -> bool:
    if (recorded := results["versions"].get("own_code")) is None:
        return False
    from cl_lightning.config.build import classes_of
    from cl_lightning.runs import fingerprint

    return fingerprint(*classes_of(config)) != recorded


@contextmanager
def free_device(sweep_dir: Path, devices: int) -> Iterator[int | None]:
    """Wait for one of the devices that no other job of the sweep holds; None if there are no devices."""
    while devices:
        for index in range(devices):
            with locked(sweep_dir / f"gpu{index}") as free:
                if free:
                    yield index
                    return
        time.sleep(1)
    yield None


class Tally(Callback):
    """Notes the sweep's folder, to sum the sweep up once Hydra is done. It sets Optuna's direction too."""

    latest: ClassVar["Tally | None"] = None

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        with read_write(overrides := config.hydra.overrides):
            overrides.task = without_first_choices(OmegaConf.to_container(overrides.task))  # type: ignore[arg-type]
        self._folder = Path(config.hydra.sweep.dir)
        self._old_errors = self._errors()
        sweeper = config.hydra.sweeper
        self._searches = "optuna" in sweeper._target_
        self._metric = config.objective
        # Optuna minimises by default. That default is an enum, and a direction of the user's is text.
        if self._searches and isinstance(sweeper.direction, enum.Enum):
            with read_write(sweeper):
                sweeper.direction = "minimize" if with_direction(str(self._metric))[1] else "maximize"
        Tally.latest = None if is_follower(config.trainer) else self

    def conclude(self) -> None:
        from cl_lightning.reporting import sweep_table  # which imports pandas

        if runs := [run.read_results() for run in RunFolder.below(self._folder)]:
            table = sweep_table(runs)
            summary = self._folder / "summary.txt"
            # A summary.txt that does not begin as this table does is the user's own.
            if not summary.exists() or set(summary.read_bytes().split()[:2]) == {b"scenario", b"learner"}:
                write_text(summary, table + "\n")
            print(f"\n{table}\n\n{self._best(runs)}Sweep folder: {self._folder}")
        if failed := sorted(file for file, _ in self._errors() - self._old_errors):
            for file in failed:
                print(f"{file.parent.name}: {file.read_text(encoding='utf-8').strip()}", file=sys.stderr)
            raise UserError(
                f"{len(failed)} of the sweep's jobs failed, as above. Fix the cause and run the sweep "
                f"again with output_dir={self._folder}; finished jobs are kept."
            )

    def _best(self, runs: list[dict[str, Any]]) -> str:
        found: Any = OmegaConf.load(self._folder / _OPTUNA_FILE) if self._searches else {}
        if "best_params" not in found:
            return "".join(f"{printable(line)}\n" for line in winners(runs, self._metric))
        settings = " ".join(f"{key}={value}" for key, value in found.best_params.items())
        score = Objective.of(self._metric, runs[0]["settings"]).describe(found.best_value)
        return f"The best setting has a {score}: {settings}\n"

    def _errors(self) -> set[tuple[Path, int]]:
        return {(file, file.stat().st_mtime_ns) for file in self._folder.rglob(_ERROR_FILE)}

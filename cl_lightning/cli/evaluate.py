"""`evaluate RUN`: score a run's latest checkpoint. It only reads, so the run may still be going."""

import argparse
import json
from collections.abc import Sequence

from cl_lightning.cli import COMMANDS
from cl_lightning.reporting import RunFolder
from cl_lightning.reporting.summary import summarise


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("cl-lightning evaluate", description=COMMANDS["evaluate"])
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument(
        "--labels", choices=("current", "final"), help="score against these (default: as the run)"
    )
    parser.add_argument("--split", choices=("test", "validation"), help="default: as the run")
    parser.add_argument("--data-dir", help="where the data are, if they have moved")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    options = parser.parse_args(arguments)
    run = RunFolder.existing(options.run)
    config = run.read_config()
    config["data_dir"] = options.data_dir or config["data_dir"]
    config["evaluator"].update(
        {key: value for key in ("labels", "split") if (value := getattr(options, key))}
    )

    from cl_lightning.config import _build
    from cl_lightning.runs._job import names_of
    from cl_lightning.runtime.checkpoints import HEADER

    learner, checkpoint = _build.load_learner(run, config)
    scenario = _build.build_scenario(config)
    learner.meet(scenario)
    scenario.load_stream_state(checkpoint[HEADER]["stream"])
    results = {**names_of(config), **_build.build_evaluator(config).evaluate(learner, scenario)}
    print(json.dumps(results, indent=1, ensure_ascii=False) if options.json else summarise(results))

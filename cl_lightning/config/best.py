"""`best_of=SWEEP`: a learner takes the setting that did best in a tuning sweep."""

import re
from collections.abc import Sequence
from typing import Any

from cl_lightning.config.resolve import Config
from cl_lightning.config.trust import check_trusted
from cl_lightning.errors import UserError
from cl_lightning.reporting import RunFolder
from cl_lightning.reporting.tables import PREQUENTIAL
from cl_lightning.reporting.tuning import contests


def with_best_setting(config: Config, overrides: Sequence[str]) -> Config:
    """The learner's keys that `overrides` set stay as they are."""
    if not (folder := config.get("best_of")):
        return config
    if config["resume"] or config["init_from"]:
        raise UserError("A learner that goes on keeps its settings. Leave best_of out, or start a new run.")
    learner, scenario = config["learner"]["_name_"], config["scenario"]["_name_"]
    runs = [{**run.read_results(), "folder": run} for run in RunFolder.below(str(folder))]
    runs = [run for run in runs if (run["learner"], run["scenario"]) == (learner, scenario)]
    if not runs:
        raise UserError(
            f"{folder} holds no finished run of {learner} on {scenario}. Tune it there first; a single "
            "setting will do."
        )

    def distance(contest: Any) -> int:
        tuned = next(iter(contest[1][0].runs.values()))["settings"]["scenario"]
        return sum(config["scenario"].get(key) != value for key, value in tuned.items())

    objective, cells = min(contests(runs, config["objective"]), key=distance)
    objective.check_spares_test_data()
    if (best := objective.best(cells)) is None:
        raise UserError(f"The runs in {folder} have no {objective.key}. Set objective to a metric of theirs.")
    run = next(iter(best.runs.values()))["folder"]
    saved = run.read_config()
    given = {found[1] for item in overrides if (found := re.match(r"[+~]*learner\.(\w+)", item))}
    taken = {key: value for key, value in saved["learner"].items() if key not in given and key[0] != "_"}
    if not config["trust"]:
        check_trusted(run, {"learner": taken}, ["learner"])
    evaluator = dict(config["evaluator"])
    same_file = saved["scenario"].get("path") == config["scenario"].get("path")
    if objective.key in PREQUENTIAL and same_file and evaluator["warm_up"] is None:
        evaluator["warm_up"] = saved["scenario"]["prefix"]
    return {**config, "learner": {**config["learner"], **taken}, "evaluator": evaluator}

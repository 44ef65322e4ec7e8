"""Run a sweep and keep its results in benchmarks/results/NAME.json.

    python benchmarks/record.py NAME learner=cope scenario=split_mnist seed=0,1,2

The arguments after NAME are those of `python -m cl_lightning -m`. The run folders go to runs/NAME, so an
interrupted recording carries on where it stopped. Recording under an existing NAME adds to the file, and
replaces the runs that have the same settings and seed. With no further arguments, the file's table is shown.
"""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

from cl_lightning.cli import main
from cl_lightning.reporting import RunFolder, sweep_table
from cl_lightning.runtime.files import write_text

RESULTS = Path(__file__).parent / "results"
BULKY = ("confusion",)


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return round(value, 5) if isinstance(value, float) else value


def read(name: str) -> dict[str, Any]:
    file = RESULTS / f"{name}.json"
    return json.loads(file.read_text()) if file.exists() else {"commands": [], "runs": []}


def keep(name: str, command: str, folder: Path) -> None:
    kept = read(name)
    fresh = [run.read_results() for run in RunFolder.below(folder)]
    fresh = [
        {**rounded({key: run[key] for key in run if key not in BULKY}), "settings": run["settings"]}
        for run in fresh
    ]
    runs = {json.dumps([run["settings"], run["seed"]], sort_keys=True): run for run in kept["runs"] + fresh}
    if fresh:
        commands = json.dumps(list(dict.fromkeys([*kept["commands"], command])), indent=1)
        lines = ",\n".join(json.dumps(run, separators=(",", ":")) for run in runs.values())
        write_text(RESULTS / f"{name}.json", f'{{"commands": {commands},\n"runs": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    if len(sys.argv) < 2 or not sys.argv[1].isidentifier():
        sys.exit(__doc__)
    name, overrides = sys.argv[1], sys.argv[2:]
    if not overrides:
        print(sweep_table(read(name)["runs"]))
        sys.exit()
    try:
        main(["-m", *overrides, f"output_dir=runs/{name}"])
    finally:
        keep(name, shlex.join(["python", "benchmarks/record.py", name, *overrides]), Path("runs") / name)

"""Write a table run that later releases must still read: `python tests/data/saved_tables/make.py format_N`.

Run it once, with the release whose schema has that number. The run stops in mid-stream.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from cl_lightning.cli import main

if __name__ == "__main__":
    folder = Path(__file__).parent / sys.argv[1]
    folder.mkdir()
    os.chdir(folder)
    random, kinds = np.random.default_rng(0), np.arange(60) % 3
    columns = {
        "id": range(1, 61),
        "size": (kinds + random.normal(0, 0.5, 60)).round(2),
        "serial": 1_700_000_000 + 200 * kinds + random.integers(0, 99, 60),
        "zone": random.choice(["1.0", "2.0", "north"], 60),
        "mass": random.choice(["5 g", "10 g"], 60),
        "sent": random.choice(["01-Mar-2024", "15-Apr-2024"], 60),
        "remark": "",
        "label": np.array(list("abc"))[kinds],
    }
    pd.DataFrame(columns).to_csv("table.csv", index=False)
    data = ["scenario=table", "scenario.path=table.csv", "scenario.categorical=[zone]"]
    learner = ["learner=reservoir", "learner.hidden_sizes=[8]", "learner.memory_size=20"]
    main([*data, *learner, "trainer=cpu", "trainer.max_steps=3", "threads=1", "output_dir=run"])
    main(["predict", "run", "table.csv", "--output", "answers.csv"])
    shutil.rmtree("run/plots", ignore_errors=True)
    Path("run/.lock").unlink(missing_ok=True)
    for file in (Path("run/config.yaml"), Path("run/results.json")):
        file.write_text(file.read_text().replace(os.getcwd() + os.sep, ""))

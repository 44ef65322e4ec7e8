"""Kill real `learn` and `edit` processes at random moments, and see that the folder opens as before or after.

    python benchmarks/kill_learn_and_edit.py [--kills 200] [--seed 0]

Each process is forked from this one, which has the imports done, and runs the ordinary command line. A third
of the kills wait until the model's file is being written, and a third until it has been renamed into place.
Needs a POSIX system.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pandas as pd
from timing import save

import cl_lightning.estimator.updating  # noqa: F401  (once here, in place of once in every process)
from cl_lightning import Classifier
from cl_lightning.cli import main as command_line
from cl_lightning.estimator.example import write_tickets

COMMANDS = [
    "learn monday.csv router --label intent --id ticket --ignore customer --features hashed",
    "learn wednesday.csv router",
    "learn thursday.csv router",
    "edit router --undo 3",
    "edit router --merge login,delivery=other",
    "edit router --forget ids.txt --refit",
]
SIGNALS = [signal.SIGKILL] * 4 + [signal.SIGTERM, signal.SIGINT]
FOLDER = Path("router")


def start(command: str) -> multiprocessing.process.BaseProcess:
    def run() -> None:
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        command_line(command.split())

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    return process


def finish(command: str) -> None:
    (process := start(command)).join()
    assert process.exitcode == 0, command


def outcome(texts: list[str]) -> object:
    """What the folder holds. This fails if the model does not open, or if the page is another model's."""
    if not (FOLDER / "classifier.npz").exists():
        return None
    model, page = Classifier.load(FOLDER), FOLDER / "classifier.html"
    if page.exists():
        html = page.read_text(encoding="utf-8")
        assert f"<p>{len(model.samples_)} stored samples under {len(model.classes_)} labels" in html
        assert html.endswith("</html>\n")
    return model.samples_.to_csv(), len(model.history_), model.predict_proba(texts).round(9).tolist()


def restore(copy: Path) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    if copy.exists():
        shutil.copytree(copy, FOLDER)


def stamp() -> int | None:
    return (FOLDER / "classifier.npz").stat().st_ino if (FOLDER / "classifier.npz").exists() else None


def kill_once(command: str, seconds: float, draw: random.Random) -> bool:
    """Whether the process was still running."""
    process = start(command)
    moment, model = draw.choice(["any", "writing", "renamed"]), stamp()
    while process.is_alive() and moment != "any":
        if stamp() != model or (moment == "writing" and any(FOLDER.glob(".*.partial"))):
            seconds = 0.003
            break
        time.sleep(0.0005)
    process.join(draw.uniform(0, seconds))
    if process.is_alive():
        os.kill(process.pid or 0, draw.choice(SIGNALS))
    process.join()
    return process.exitcode != 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draw, counts = (
        random.Random(options.seed),
        Counter(dict.fromkeys(["kills", "before", "after", "neither"], 0)),
    )
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_tickets()
        pd.read_csv("monday.csv").ticket[:20].to_csv("ids.txt", index=False)
        texts = pd.read_csv("trusted.csv").text.tolist()
        for number, command in enumerate(COMMANDS, 1):
            copy, before = Path(f"before_{number}"), outcome(texts)
            if FOLDER.exists():
                shutil.copytree(FOLDER, copy)
            started = time.perf_counter()
            finish(command)
            seconds, after = time.perf_counter() - started, outcome(texts)
            while counts["kills"] < options.kills * number // len(COMMANDS):
                restore(copy)
                if not kill_once(command, seconds, draw):
                    continue
                found = outcome(texts)
                counts["kills"] += 1
                counts["before" if found == before else "after" if found == after else "neither"] += 1
                if any(FOLDER.glob(".*.partial")):
                    counts["in_mid_write"] += 1
                    if found == before:  # the command can be run again, and clears up
                        finish(command)
                        assert outcome(texts) == after and not any(FOLDER.glob(".*.partial"))
            restore(copy)
            finish(command)
    save("kill_learn_and_edit", dict(counts))
    sys.exit(bool(counts["neither"]))


if __name__ == "__main__":
    main()

"""`--help`."""

import textwrap

from cl_lightning.cli import COMMANDS
from cl_lightning.config._files import options_of

_TEMPLATE = """\
cl_lightning: classifiers that keep learning.

usage:
  python -m cl_lightning                        CoPE on the bundled digits; no download
  python -m cl_lightning KEY=VALUE ...          train; for example learner=cope scenario=split_mnist seed=1
  python -m cl_lightning scenario=folder scenario.path=DIR                      your images, a folder a label
  python -m cl_lightning scenario=table scenario.path=FILE scenario.label=NAME  your CSV, TSV or Parquet file
  python -m cl_lightning -m KEY=A,B ...         sweep over every combination
  python -m cl_lightning KEY=VALUE --cfg job    show every key with its value, and stop
  python -m cl_lightning COMMAND --help

commands:
{commands}

choices:
{groups}

common keys:
  seed=0                 the same stream for every learner
  output_dir=DIR         the run folder; by default a new one under runs/
  data_dir=DIR           by default $CL_LIGHTNING_DATA, or else ~/.cache/cl_lightning
  resume=RUN             continue an interrupted run exactly
  init_from=RUN          carry a run's learner on to new data, in a new folder
  rename={{OLD:NEW}}       with init_from: rename labels; remove=[LABEL] drops them and their exemplars
  max_drop=0.02          with init_from: fail if accuracy on earlier held-out data falls by more
  evaluator.every=100    evaluate every 100 batches, besides at task ends
  learner.KEY, scenario.KEY, trainer.KEY, evaluator.KEY, checkpoint.KEY

--config-dir DIR adds YAML files of your own; --hydra-help lists Hydra's other flags."""


def help_text() -> str:
    groups = [
        textwrap.fill(
            ", ".join(options), 110, initial_indent=f"  {group + '=':13}", subsequent_indent=" " * 15
        )
        for group in ("learner", "scenario", "trainer", "logger", "experiment")
        if (options := options_of(group))
    ]
    commands = [f"  {name:13}{purpose}" for name, purpose in COMMANDS.items()]
    return _TEMPLATE.format(commands="\n".join(commands), groups="\n".join(groups))

"""`--help`."""

import textwrap

from cl_lightning.cli import COMMANDS
from cl_lightning.config.files import options_of

_TEMPLATE = """\
cl_lightning: classifiers that keep learning.

usage on your own table, texts or images:
  python -m cl_lightning learn DATA FOLDER --label NAME    create a classifier, or update it with new data
  python -m cl_lightning predict FOLDER DATA               label new data with it

usage to run and compare methods:
  python -m cl_lightning                        train CoPE on the bundled digits, with no download
  python -m cl_lightning KEY=VALUE ...          train; for example learner=cope scenario=split_mnist seed=1
  python -m cl_lightning scenario=folder scenario.path=DIR                      try a method on your images
  python -m cl_lightning scenario=table scenario.path=FILE scenario.label=NAME  or on your table
  python -m cl_lightning -m KEY=A,B ...         sweep over every combination
  python -m cl_lightning KEY=VALUE --cfg job    show every key with its value, and stop

commands (COMMAND --help explains one):
{commands}

choices:
{groups}

common keys:
  seed=0                 the random seed; for one seed, every learner sees the same stream
  output_dir=DIR         the run folder; by default a new one under runs/
  data_dir=DIR           where data sets are kept; by default $CL_LIGHTNING_DATA or ~/.cache/cl_lightning
  resume=RUN             continue an interrupted run exactly
  init_from=RUN          train a run's learner further on new data, in a new folder
  rename={{OLD:NEW}}       with init_from: rename labels; remove=[LABEL] drops them and their stored samples
  max_drop=0.02          with init_from: fail if accuracy falls by over 2 points, or a label is wiped out
  trust=true             with resume or init_from: execute whatever code that run's config.yaml names
  evaluator.every=100    evaluate every 100 batches, besides at task ends

The other keys begin with learner., scenario., trainer., evaluator. or checkpoint.; --cfg job shows them.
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

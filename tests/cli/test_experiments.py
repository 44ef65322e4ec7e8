import importlib.util
from itertools import product

import pytest
from omegaconf import OmegaConf

from cl_lightning.cli._conf import CONF_DIR, options_of
from cl_lightning.reporting import RunFolder
from support import ROOT, compose


@pytest.mark.parametrize("name", options_of("experiment"))
def test_a_preset_names_only_what_exists(name):
    params = OmegaConf.load(CONF_DIR / "experiment" / f"{name}.yaml").hydra.sweeper.params
    grid = {key: str(values).split(",") for key, values in params.items()}
    for group in {"learner", "scenario"} & grid.keys():
        assert set(grid[group]) <= set(options_of(group))
    last = [f"{key}={values[-1]}" for key, values in grid.items()]
    assert compose(f"experiment={name}", *last)["seed"] == 4


def test_a_grid_point_is_a_value_of_the_scenarios_own_source():
    assert (
        compose("experiment=buffer_curves", "scenario=split_cifar100", "grid.point=f")["learner"][
            "memory_size"
        ]
        == 5000
    )
    assert (
        compose("experiment=imbalanced_table", "scenario=imbalanced_cifar100", "grid.point=b")["scenario"][
            "long_task"
        ]
        == 5
    )


def test_the_command_line_narrows_a_preset(cli):
    small = [
        "scenario=split_digits",
        "scenario.samples_per_task=10",
        "learner.hidden_sizes=[8]",
        "trainer=cpu",
    ]
    assert cli("-m", "experiment=ppp_ablation", "seed=3", *small, "output_dir=sweep").code == 0
    runs = [run.read_results() for run in RunFolder.below("sweep")]
    assert {(run["seed"], run["settings"]["learner"]["pseudo_prototypes"]) for run in runs} == set(
        product([3], [True, False])
    )


def test_the_iid_references_bring_their_stream():
    streams = [compose(f"learner={name}")["scenario"] for name in ("finetune", "iid_online", "iid_offline")]
    assert [(stream["iid"], stream["epochs"]) for stream in streams] == [(False, 1), (True, 1), (True, 50)]


def test_the_results_page_is_what_the_recorded_results_give():
    spec = importlib.util.spec_from_file_location("results_page", ROOT / "benchmarks/results_page.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    assert script.PAGE.read_text(encoding="utf-8") == script.page(), "Run benchmarks/results_page.py."

"""The table and the figures for a paper."""

import os
import shutil
import subprocess

import pytest
from matplotlib.colors import to_hex

from cl_lightning.reporting._cell_plots import Palette, comparisons
from cl_lightning.reporting._names import Names
from cl_lightning.reporting._paper import PaperTable
from cl_lightning.reporting.comparison import gather

USUAL = ["accuracy", "train_seconds", "memory_bytes"]


def runs(learner, scenario, *accuracies, stream=(), **keys):
    settings = {
        "learner": {"_target_": "cl_lightning.Some", **keys},
        "scenario": {"source": scenario.partition("_")[2], "iid": False, "epochs": 1, **dict(stream)},
    }
    return [
        {
            **{"learner": learner, "scenario": scenario, "seed": seed, "settings": settings, "split": "test"},
            **{"finished": True, "versions": {"cl_lightning": "1"}, "tracked_subclass": None},
            **{"accuracy": value, "forgetting": 1 - value, "train_seconds": 12.34, "memory_bytes": 2_500_000},
            "history": [{"samples": at, "accuracy": value, "tracked_accuracy": None} for at in (10, 20)],
        }
        for seed, value in enumerate(accuracies)
    ]


def table(results, metrics=USUAL, **names):
    cells = gather(results)
    return PaperTable(cells, metrics, Names(cells, names))


def rows(latex):
    lines = [line.removesuffix(r" \\").split(" & ") for line in latex.splitlines() if " & " in line]
    return {name: entries for name, *entries in lines[3:]}


COMPARISON = [
    *runs("derpp", "split_mnist", 0.90, 0.92),
    *runs("derpp", "permuted_mnist", 0.70, 0.70),
    *runs("mine", "split_mnist", 0.80, 0.90),
    *runs("mine", "permuted_mnist", 0.75, 0.77),
    *runs("agem", "split_mnist", 0.9101, 0.9101),
    *runs("iid_offline", "split_mnist", 0.98, 0.98, stream={"iid": True, "epochs": 50}),
]


def test_learners_by_scenarios_with_the_best_rival_in_bold():
    latex = table(COMPARISON, mine="Ours").latex()
    costs = ["12.3", "2.50"]
    assert list(rows(latex).items()) == [
        ("A-GEM", ["--", "--", "--", r"\textbf{91.0\,$\pm$\,0.0}", *costs]),
        ("DER++", [r"70.0\,$\pm$\,0.0", *costs, r"\textbf{91.0\,$\pm$\,1.4}", *costs]),
        ("Ours", [r"\textbf{76.0\,$\pm$\,1.4}", *costs, r"85.0\,$\pm$\,7.1", *costs]),
        ("iid offline", ["--", "--", "--", r"98.0\,$\pm$\,0.0", *costs]),
    ]
    assert r"{Permuted MNIST} & \multicolumn{3}{c}{Split MNIST}" in latex
    assert "over 2 seeds" in latex


def test_less_forgetting_is_better_and_uneven_seeds_are_counted():
    latex = table([*runs("a", "s", 0.9), *runs("b", "s", 0.5, 0.7)], ["forgetting"]).latex()
    assert rows(latex) == {"a": [r"\textbf{10.0} (1)"], "b": [r"40.0\,$\pm$\,14.1 (2)"]}


def test_other_settings_get_a_row_and_another_stream_gets_columns():
    frame = table(
        [
            *runs("cope", "s", 0.1, lr=1),
            *runs("cope", "s", 0.2, lr=2),
            *runs("gem", "s", 0.3, stream={"epochs": 5}),
            *runs("derpp", "s", 0.4, _target_="mine.Variant"),
        ]
    ).frame.xs("accuracy", axis=1, level=1)
    assert frame.stack().dropna().to_dict() == {
        ("CoPE lr=1", "s epochs=1"): 0.1,
        ("CoPE lr=2", "s epochs=1"): 0.2,
        ("GEM", "s epochs=5"): 0.3,
        ("derpp", "s epochs=1"): 0.4,
    }


def test_the_table_compiles_and_fits_the_page(tmp_path):
    if not (shutil.which("pdflatex") or os.environ.get("CL_LIGHTNING_REQUIRE_DATA")):
        pytest.skip("needs pdflatex, with booktabs")
    wide = [run for name in ("a_b", "c&d", "50%") for run in runs("[x]_#1", name, -0.1, 0.2, 0.3)]
    (tmp_path / "table.tex").write_text(table([*COMPARISON, *wide], mine=r"$\Ours{").latex())
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{table}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
    assert (tmp_path / "paper.pdf").read_bytes().startswith(b"%PDF")


def test_a_learner_has_one_colour_in_every_figure():
    swept = [run for size in (1, 2) for run in runs("mine", "other", 0.5, size=size)]
    cells = gather([*COMPARISON, *swept])
    palette, colours = Palette(cells, Names(cells, {})), set()
    for scenario in ("split_mnist", "permuted_mnist", "other"):
        for _, figure in comparisons([cell for cell in cells if cell.scenario == scenario], None, palette):
            legend = figure.axes[-1].get_legend()
            colours |= {
                (text.get_text().split()[0], to_hex(handle.get_color()))
                for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True)
            }
    assert sorted(name for name, _ in colours) == ["A-GEM", "DER++", "iid", "mine"]
    assert len({colour for _, colour in colours}) == 4

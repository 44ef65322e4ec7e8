"""The package as others get it: built, installed elsewhere, and subclassed from outside."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("packaging")]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, cwd, site=None):
    environment = {**os.environ, "PYTHONPATH": str(site or "")}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def files_in(folder):
    return {
        path.relative_to(folder) for path in folder.rglob("*") if path.suffix in (".py", ".yaml", ".typed")
    }


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in ("cl_lightning", "conf"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def site(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(*PIP, "wheel", *OFFLINE, shutil.copytree(source, folder / "copy"), cwd=folder)
    run(*PIP, "install", *OFFLINE, "--target", "site", *folder.glob("*.whl"), cwd=folder)
    return folder / "site"


def learn_and_predict(*command, cwd, site):
    (cwd / "fruit.csv").write_text(
        "weight,label\n" + "".join(f"{n},plum\n{n + 200},pear\n" for n in range(30, 50))
    )
    (cwd / "new.csv").write_text("weight\n41\n244\n")
    run(*command, "learn", "fruit.csv", "sorter", cwd=cwd, site=site)
    answers = run(*command, "predict", "sorter", "new.csv", cwd=cwd, site=site).stdout.splitlines()
    return [line.split(",")[1] for line in answers[1:]]


def test_the_wheel_holds_every_module_and_config(site):
    expected = files_in(ROOT / "cl_lightning") | {Path("conf") / file for file in files_in(ROOT / "conf")}
    assert files_in(site / "cl_lightning") == expected


def test_the_wheel_runs_the_main_job_from_an_empty_folder_with_no_warning(site, tmp_path):
    where = run(
        sys.executable, "-c", "import cl_lightning; print(cl_lightning.__file__)", cwd=tmp_path, site=site
    )
    assert where.stdout.startswith(str(site))
    done = run(sys.executable, "-m", "cl_lightning", cwd=tmp_path, site=site)
    assert "warn" not in (done.stdout + done.stderr).lower()
    (results,) = tmp_path.glob("runs/*/results.json")
    assert json.loads(results.read_text())["accuracy"] >= 0.85


def test_the_wheel_learns_a_table(site, tmp_path):
    assert learn_and_predict(sys.executable, "-m", "cl_lightning", cwd=tmp_path, site=site) == [
        "plum",
        "pear",
    ]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_an_install_from_a_git_url_runs_it_too(source, tmp_path):
    repository = shutil.copytree(source, tmp_path / "repository")
    git = [
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    for step in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run(*git, *step, cwd=repository)
    run(*PIP, "install", *OFFLINE, "--target", "site", f"git+{repository.as_uri()}", cwd=tmp_path)
    (empty := tmp_path / "empty").mkdir()
    done = run(tmp_path / "site/bin/cl-lightning", cwd=empty, site=tmp_path / "site")
    assert "cope on split_digits" in done.stdout
    answers = learn_and_predict(tmp_path / "site/bin/cl-lightning", cwd=empty, site=tmp_path / "site")
    assert answers == ["plum", "pear"]


def test_an_outside_project_subclasses_the_learners_and_brings_its_own_yaml(site, tmp_path):
    project = shutil.copytree(ROOT / "tests/project/outside", tmp_path / "project")
    grid = [
        "learner=warm_cope,dark_replay,cautious",
        "scenario=corners,sep_gauss",
        "scenario.samples_per_task=400",
    ]
    run(sys.executable, "-m", "cl_lightning", "-m", *grid, "--config-dir", "conf", cwd=project, site=site)
    found = [json.loads(file.read_text()) for file in project.glob("runs/*/*/results.json")]
    results = {(each["learner"], each["scenario"]): each for each in found}
    assert results["warm_cope", "corners"]["accuracy"] > 0.9
    assert results["warm_cope", "corners"]["event_counts"] == {"warm_start": 4}
    assert results["dark_replay", "corners"]["accuracy"] > 0.9
    assert results["cautious", "sep_gauss"]["accuracy"] > 0.9
    assert results["cautious", "sep_gauss"]["event_counts"]["cautious_uncover"] >= 1

import os
import subprocess
import sys

import pytest
import torch
from ensemble import sharded
from lightning_fabric.plugins.environments.lightning import find_free_network_port

from cl_lightning.testing import assert_same_state
from support import ROOT

pytestmark = pytest.mark.xdist_group("sharding")


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharding")
    environment = {
        **os.environ,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(find_free_network_port()),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]),
    }
    command = [sys.executable, sharded.__file__, str(folder)]
    processes = [
        subprocess.Popen(command, env={**environment, "LOCAL_RANK": rank}, cwd=folder) for rank in "01"
    ]
    try:
        assert [process.wait(timeout=900) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in (0, 1)]


def test_each_unit_trains_on_one_rank_and_both_equal_one_process_bit_for_bit(ranks):
    alone = sharded.run()
    for rank in ranks:
        assert rank["trained"]
        assert_same_state(rank["state"], alone["state"])
    assert sorted(ranks[0]["trained"] + ranks[1]["trained"]) == alone["trained"]


def test_an_error_on_one_rank_stops_both_with_its_message(ranks):
    assert [rank["error"] for rank in ranks] == ["The second unit failed."] * 2

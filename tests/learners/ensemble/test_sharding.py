import pytest

from cl_lightning.testing import assert_same_state
from learners.ensemble import sharded
from support import run_two_ranks

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sharding")]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return run_two_ranks(sharded.__file__, tmp_path_factory.mktemp("sharding"))


def test_each_unit_trains_on_one_rank_and_both_equal_one_process_bit_for_bit(ranks):
    alone = sharded.run()
    for rank in ranks:
        assert rank["trained"]
        assert_same_state(rank["state"], alone["state"])
    assert sorted(ranks[0]["trained"] + ranks[1]["trained"]) == alone["trained"]


def test_an_error_on_one_rank_stops_both_with_its_message(ranks):
    assert [rank["error"] for rank in ranks] == ["The second unit failed."] * 2

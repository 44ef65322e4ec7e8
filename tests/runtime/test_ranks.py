import pytest

from cl_lightning.testing import assert_same_state
from runtime import two_ranks
from support import run_two_ranks

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ranks")]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return run_two_ranks(two_ranks.__file__, tmp_path_factory.mktemp("ranks"))


@pytest.mark.parametrize("case", two_ranks.CASES)
def test_two_ranks_are_identical_and_equal_one_process(ranks, case):
    alone = two_ranks.run_case(case)
    assert_same_state(ranks[0][case]["state"], ranks[1][case]["state"])
    assert_same_state(ranks[0][case]["state"], alone["state"], tolerance=1e-9)
    # The confusion counts are in there, so no test sample was counted twice.
    assert ranks[0][case]["results"] == ranks[1][case]["results"] == alone["results"]


def test_clipping_a_scheduler_early_stopping_and_test_work_on_two_ranks(ranks):
    alone = two_ranks.with_lightnings_features()
    assert alone[0]["_extra_state"]["seen"]["steps"] == 6
    for rank in ranks:
        assert_same_state(rank["features"], alone, tolerance=1e-9)


def test_the_forward_pass_is_sharded_where_that_is_exact(ranks):
    assert ranks[1]["late class"]["rows"] == [5, 5, 5, 5, 1, 1]
    assert ranks[1]["batch norm"]["rows"] == ranks[1]["dropout"]["rows"] == [10, 20, 2]


def test_a_signal_to_one_rank_stops_both_and_they_resume_exactly(ranks):
    for rank in ranks:
        assert_same_state(rank["resumed"]["state"], rank["cope"]["state"])


def test_ranks_that_disagree_stop_with_the_reason(ranks):
    for rank in ranks:
        assert "learner.momentum was 0.5 and is now 0.6" in rank["other momentum"]
        assert "scenario.seed was 0 and is now 1" in rank["other seed"]

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cl_lightning.memory import ClassBalancedMemory, ReservoirMemory
from cl_lightning.memory.uncover import RevisionDetector, Space
from cl_lightning.memory.uncover_region import held_out, ridge_inverse, shared_region

OPERATIONS = st.lists(
    st.tuples(st.sampled_from(["add", "move", "retract", "reload"]), st.integers(0, 3), st.integers(1, 15)),
    max_size=25,
)


@given(st.sampled_from([ClassBalancedMemory, ReservoirMemory]), st.integers(0, 20), OPERATIONS)
def test_moving_and_retracting_keep_the_memory_consistent(kind, capacity, operations):
    memory, truth = kind(capacity), []  # a sample's input is its arrival number
    for operation, index, count in operations:
        slots = memory.slots()[::2][:count]
        if operation == "add":
            memory.add(len(truth) + torch.arange(count)[:, None], np.full(count, index))
            truth += [index] * count
        elif operation == "move":
            for arrival in memory.arrivals(slots):
                truth[arrival] = index
            kept = memory.move(slots, index)
            assert set(kept) <= set(slots) and (memory.classes_in(kept) == index).all()
        elif operation == "retract":
            memory.retract(slots)
            assert not set(slots) & set(memory.slots())
        else:
            state, memory = memory.state_dict(), kind(capacity)
            memory.load_state_dict(state)

        slots = memory.slots()
        assert len(slots) == len(memory) <= capacity and memory.offered == len(truth)
        assert sorted(memory.draw(capacity)) == list(slots)
        if len(slots):
            x, y = memory.get(slots)
            assert x[:, 0].tolist() == memory.arrivals(slots).tolist()
            assert y.tolist() == [truth[arrival] for arrival in x[:, 0]]
            assert (memory.samples_behind(slots) > 0).all()


def test_moved_exemplars_get_the_share_of_the_samples_that_they_stand_for():
    memory = ClassBalancedMemory(200)
    memory.add(torch.zeros(1000, 1), np.zeros(1000, np.int64))
    memory.add(torch.ones(1500, 1), np.ones(1500, np.int64))
    slots = memory.slots()
    kept = memory.move(slots[memory.classes_in(slots) == 0][:50], 1)
    assert memory.seen.tolist() == [500, 2000]
    assert len(kept) == 25
    assert np.bincount(memory.classes_in(memory.slots())).tolist() == [50, 100]


@pytest.mark.parametrize("neighbours", [0, 3])
def test_held_out_equals_fitting_anew_for_each_point(neighbours):
    torch.manual_seed(0)
    points, targets = torch.randn(12, 3), torch.randn(12)
    distances = torch.cdist(points, points).square()
    kernel = (-distances / distances.mean()).exp()
    expected = []
    for point in range(12):
        rest = distances[point].argsort()[neighbours + 1 :]
        weights = torch.linalg.solve(kernel[rest][:, rest] + 0.3 * torch.eye(len(rest)), targets[rest])
        expected.append(kernel[point, rest] @ weights)
    predict = held_out(ridge_inverse(distances), distances, neighbours)
    torch.testing.assert_close(predict @ targets, torch.stack(expected), atol=1e-4, rtol=1e-4)


def find(old, fresh, others=(), size=10, repeats=1):
    """The membership of 60 old points at each of the places `old`. A place is a distance along an axis."""
    torch.manual_seed(0)
    groups = [(kind, *place) for kind, places in enumerate((old, fresh, others)) for place in places]
    points = torch.cat([torch.randn(60, size) + far * torch.eye(size)[axis] for _, axis, far in groups])
    kinds = torch.tensor([kind for kind, _, _ in groups]).repeat_interleave(60)
    points, kinds = points.repeat(repeats, 1), kinds.repeat(repeats)
    region = shared_region(
        points, old=kinds == 0, fresh=kinds == 1, others=kinds == 2, max_separability=0.72, max_blur=0.21
    )
    return region and (region.membership[: 60 * len(old)] > 0.5).view(-1, 60).float().mean(1).tolist()


@pytest.mark.parametrize(("size", "repeats"), [(3, 1), (10, 1), (10, 2), (400, 1)])
def test_the_shared_cluster_is_found_and_no_other(size, repeats):
    far = 8 + size / 20
    shared, apart = find([(0, far), (1, far)], [(0, far), (2, far)], size=size, repeats=repeats)
    assert shared > 0.95 and apart < 0.05


def test_a_class_that_moves_whole_is_found():
    assert find([(0, 0)], [(0, 0)])[0] > 0.95


@pytest.mark.parametrize("distance", [1.5, 3, 8])
@pytest.mark.parametrize("others", [[], [(1, 8)], [(1, 1), (2, 1)]])
def test_classes_that_are_only_alike_share_no_region(distance, others):
    assert find([(0, 0)], [(0, distance)], others) is None


def revisions_in(shares):
    """Class 1 makes up `shares[i]` of one cluster during the ith thousand samples, and none of another."""
    torch.manual_seed(0)
    memory, detector, found = ClassBalancedMemory(300), RevisionDetector(300, 8, 0.72, 0.21), []
    for share in np.repeat(shares, 20):
        in_cluster = torch.rand(50) < 0.3
        x = torch.randn(50, 6) + 8 * in_cluster[:, None]
        y = (in_cluster & (torch.rand(50) < share)).long()
        for revision in detector.observe(memory, x, y, Space(lambda x: x, images=False)):
            found.append(revision[:2])
            memory.move(revision.stale, revision.new)
        memory.add(x, y)
    return found


def test_a_cluster_that_two_classes_have_always_shared_is_no_revision():
    assert revisions_in([0.25] * 4) == []


def test_a_shared_cluster_that_one_class_leaves_is_a_revision():
    assert revisions_in([0.6, 0])[0] == (1, 0)


def test_one_hot_columns_with_repeated_eigenvalues_are_decomposed():
    torch.manual_seed(0)
    points = torch.nn.functional.one_hot(torch.randint(2, (600, 20)), 12).flatten(1).float()
    kinds = torch.arange(600) % 3
    region = shared_region(
        points, old=kinds == 0, fresh=kinds == 1, others=kinds == 2, max_separability=1, max_blur=10
    )
    assert region.membership.isfinite().all()

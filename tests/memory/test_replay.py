from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cl_lightning.memory import ClassBalancedMemory, ReservoirMemory
from cl_lightning.memory.sampling import occurrence
from cl_lightning.testing import assert_same_state

KINDS = st.sampled_from([ReservoirMemory, ClassBalancedMemory])
BATCHES = st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=12), min_size=1, max_size=12)


def offer(memory, batches, first=0):
    """Each sample is (its number in the stream, its class), so that what is held can be checked."""
    for classes in batches:
        y = torch.tensor(classes)
        memory.add(torch.stack([first + torch.arange(len(y)), y], 1), y)
        first += len(y)
    return memory


def held(memory):
    x, y = memory.get(memory.slots())
    if len(y) == 0:
        return [], []
    assert torch.equal(x[:, 1], y)
    return x[:, 0].tolist(), y.tolist()


@given(st.lists(st.integers(0, 4)))
def test_occurrence_counts_earlier_equals(values):
    expected = [values[:place].count(value) for place, value in enumerate(values)]
    assert occurrence(np.array(values, int)).tolist() == expected


@given(st.integers(0, 30), BATCHES)
def test_a_reservoir_holds_as_many_distinct_samples_as_fit(capacity, batches):
    numbers, _ = held(offer(ReservoirMemory(capacity), batches))
    assert len(numbers) == len(set(numbers)) == min(capacity, sum(map(len, batches)))


@given(st.integers(0, 30), BATCHES)
def test_each_class_fills_its_quota_and_no_more(capacity, batches):
    numbers, classes = held(offer(ClassBalancedMemory(capacity), batches))
    offered = Counter(label for batch in batches for label in batch)
    assert len(numbers) == len(set(numbers))
    share, rest = divmod(capacity, len(offered))
    assert len(numbers) <= capacity
    for label, count in offered.items():
        assert min(count, share) <= classes.count(label) <= share + (10 * rest > capacity)


@pytest.mark.parametrize(("labels", "held"), [(99, 990), (501, 1000), (1001, 1000), (3000, 1000)])
def test_a_balanced_memory_fills_with_many_labels_and_favours_no_time_of_arrival(labels, held):
    memory = offer(ClassBalancedMemory(1000), np.array_split(np.tile(np.arange(labels), 11), 60))
    assert len(memory) == held
    assert memory.classes_in(memory.slots()).mean() == pytest.approx(labels / 2, rel=0.02)


@given(KINDS, st.integers(0, 30), BATCHES, st.integers(0, 40))
def test_draws_are_distinct_exemplars(kind, capacity, batches, count):
    memory = offer(kind(capacity), batches)
    slots = memory.draw(count).tolist()
    assert len(slots) == len(set(slots)) == min(count, len(memory))
    assert set(slots) <= set(memory.slots().tolist())


@given(KINDS, st.integers(0, 30), BATCHES, BATCHES, st.integers(0, 5))
def test_a_restored_memory_carries_on_identically_also_after_a_removal(
    kind, capacity, before, after, removed
):
    original, restored = offer(kind(capacity, seed=1), before), kind(capacity, seed=2)
    original.remove_class(removed)
    assert removed not in held(original)[1]
    restored.load_state_dict(original.state_dict())
    assert_same_state(offer(restored, after, 1000), offer(original, after, 1000))
    assert restored.draw(7).tolist() == original.draw(7).tolist()
    assert len(held(restored)[0]) == len(restored) <= capacity


@pytest.mark.parametrize("kind", [ReservoirMemory, ClassBalancedMemory])
def test_early_and_late_samples_are_kept_equally_often(kind):
    stream = [[0] * 8] * 3 + [[1] * 8] * 3
    kept = Counter(number for seed in range(600) for number in held(offer(kind(12, seed), stream))[0])
    assert all(abs(kept[number] / 600 - 0.25) < 0.07 for number in range(48))


@pytest.mark.parametrize("rare", [3, 12])
def test_balanced_replay_draws_a_rare_class_as_often_as_a_common_one(rare):
    memory = offer(ClassBalancedMemory(200), [[0] * 100, [1] * rare])
    classes = torch.cat([memory.sample(4)[1] for _ in range(1500)])
    assert classes.float().mean() == pytest.approx(0.49, abs=0.03)


def test_a_memory_loaded_into_a_smaller_one_shrinks():
    smaller = ClassBalancedMemory(6)
    smaller.load_state_dict(offer(ClassBalancedMemory(20), [[0, 1] * 10]).state_dict())
    assert Counter(held(offer(smaller, [[2] * 5], 100))[1]) == {0: 2, 1: 2, 2: 2}

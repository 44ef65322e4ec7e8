"""Predicting from another thread changes nothing, in training or in the answers."""

import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from pytorch_lightning import Callback
from torch import nn

from cl_lightning.learners import SLDA, CoPE
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import assert_same_state
from support import blobs, fit, inputs_of

PROBE = inputs_of(blobs("ab", 2))


def with_dropout():
    torch.manual_seed(0)
    return CoPE(network=nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 4)))


def stream():
    return Scenario.from_tasks([blobs("ab", 60), blobs("cd", 60)], validation=0.2)


class Answers(Callback):
    def __init__(self):
        self.after_each_step = [[[]] * len(PROBE)]

    def on_train_batch_end(self, trainer, learner, *_):
        self.after_each_step.append(learner.scores(PROBE).tolist())


@pytest.mark.parametrize("make", [with_dropout, SLDA])
def test_a_thread_gets_the_answers_of_finished_steps_and_leaves_training_alone(make):
    answers = Answers()
    alone, learner = fit(make(), stream(), answers), make()
    served, done, interval = [], threading.Event(), sys.getswitchinterval()

    def serve():
        while not done.wait(1e-4):
            served.append(learner.scores(PROBE).tolist())
            alone.predict(PROBE)  # another learner shares torch's generator

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(serve)
        try:
            fit(learner, stream(), val_check_interval=3)
        finally:
            done.set()
            sys.setswitchinterval(interval)
        server.result()
    assert_same_state(learner, alone)
    assert served
    assert all(scores in answers.after_each_step for scores in served)


def test_a_thread_can_predict_while_the_stream_waits_for_it_and_after_a_failed_step():
    class Fails(SLDA):
        def training_step(self, *arguments):
            super().training_step(*arguments)
            if self.last_batch:
                raise KeyError

    learner, arrivals, asked = Fails(), queue.Queue(), threading.Semaphore(0)

    def live():
        for _ in range(3):
            asked.release()
            yield arrivals.get(timeout=20)

    def feed():
        for sample in blobs("aba", 1):
            asked.acquire(timeout=20)
            learner.predict(PROBE)
            arrivals.put(sample)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(feed)
        with pytest.raises(KeyError):
            fit(learner, Scenario.from_iterable(live(), batch_size=1))
        assert pool.submit(learner.predict, PROBE).result(20) == list("aabb")

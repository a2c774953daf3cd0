import os
import signal
import time
from collections import deque

import pytest

from jobrunner.stages.shared.pool import Order, Pool


def work(channel):
    for task in channel:
        channel.send(os.getpid())
        if task == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        elif task == "hang":
            time.sleep(600)
        elif task == "raise":
            raise ValueError("no good")
        elif task == "retire":
            channel.retire("spoilt")


class Queue:
    def __init__(self, *tasks):
        self.waiting = deque(tasks)
        self.pids, self.done, self.blamed, self.values = {}, [], {}, []

    def next_task(self, worker):
        return self.waiting.popleft() if self.waiting else None

    def on_message(self, worker, message):
        self.pids[worker.task] = message

    def on_done(self, worker, task):
        self.done.append(task)

    def on_end(self, worker, ending):
        self.values.append(ending.value)
        if worker.task is not None:
            self.blamed[worker.task] = (ending.how, worker.is_set_up)


@pytest.mark.parametrize("size", [1, 3])
def test_a_death_is_blamed_on_its_task_and_the_rest_run(size):
    owner = Queue(0, "die", 1, "raise", 2, "retire", 3)
    Pool(work, owner, size).run()
    assert owner.blamed == {"die": ("died", True), "raise": ("raised", True)}
    assert set(owner.done) == {0, 1, 2, 3, "retire"}
    assert "spoilt" in owner.values


def test_a_hang_is_blamed_on_its_task():
    owner = Queue("hang")
    Pool(work, owner, 1, patience=0.2).run()
    assert owner.blamed == {"hang": ("stalled", True)}


def test_a_failed_set_up_is_told_apart_from_a_failed_task():
    owner = Queue("a", "b")
    Pool(lambda channel: 1 / 0, owner, 1).run()
    assert owner.blamed == {"a": ("raised", False), "b": ("raised", False)}


def test_a_worker_is_kept_until_its_owner_retires_it():
    owner = Queue("a", "b", Order.RETIRE, "c")
    Pool(work, owner, 1).run()
    assert owner.pids["a"] == owner.pids["b"] != owner.pids["c"]


def test_the_owner_adds_tasks_and_chooses_their_worker():
    class Chain(Queue):
        chosen = None

        def next_task(self, worker):
            return super().next_task(worker) if self.chosen in (None, worker) else None

        def on_done(self, worker, task):
            self.chosen = worker
            if task < 3:
                self.waiting.append(task + 1)

    owner = Chain(0)
    Pool(work, owner, 4).run()
    assert list(owner.pids) == [0, 1, 2, 3]
    assert len(set(owner.pids.values())) == 1

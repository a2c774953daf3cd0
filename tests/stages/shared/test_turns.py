import multiprocessing
from contextlib import closing

from jobrunner.stages.shared import turns

RANKS, MESSAGES, LENGTH = 4, 10, 300_000


class Ranks(turns.TurnHandle):
    """A child that forks ranks. Each takes one order, and answers with messages far longer than one write."""

    def __init__(self):
        self.ready, self.heard, self.reports = 0, [], 0
        super().__init__(self.work)

    def work(self, link):
        shared = turns.SharedLink(link)

        def rank():
            shared.send("ready")
            letter = shared.receive()
            for _ in range(MESSAGES):
                shared.send(letter * LENGTH)

        processes = [multiprocessing.get_context("fork").Process(target=rank) for _ in range(RANKS)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()

    def patience(self):
        return 60

    def is_waiting(self):
        return self.ready == RANKS

    def absorb(self, message):
        if message == "ready":
            self.ready += 1
        else:
            self.heard.append(message)

    def report(self):
        self.reports += 1


def test_ranks_wait_for_their_turn_and_their_long_messages_arrive_whole():
    with closing(Ranks()) as ranks:
        turns.wait([ranks])
        assert (ranks.heard, ranks.child.ending) == ([], None) and ranks.reports
        ranks.ready = 0
        for letter in "abcd":
            ranks.give_turn(letter)
        turns.wait([ranks])
    assert ranks.child.ending.how == "returned"
    assert sorted(ranks.heard) == [letter * LENGTH for letter in "abcd" for _ in range(MESSAGES)]

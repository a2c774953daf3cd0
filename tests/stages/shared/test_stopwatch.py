from unittest import mock

import pytest

from jobrunner.stages.shared import stopwatch


def test_each_lap_runs_from_the_end_of_the_last():
    with mock.patch.object(stopwatch, "time") as time:
        time.perf_counter.side_effect = [10.0, 10.002, 10.007]
        watch = stopwatch.Stopwatch("cpu")
        watch.lap()
        watch.lap()
    assert watch.milliseconds() == pytest.approx([2, 5])

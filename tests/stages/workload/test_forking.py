from unittest import mock

import pytest

from jobrunner.stages.workload import forking
from jobrunner.stages.workload.settings import Workload


@pytest.mark.parametrize(("threads", "calls"), [(64, [mock.call(4)]), (2, [])])
def test_torch_gets_no_more_threads_than_the_quota_allows(threads, calls):
    with (
        mock.patch.object(forking, "preload"),
        mock.patch.object(forking.devices, "choose", return_value="cpu"),
        mock.patch.object(forking.machine, "describe", return_value={}),
        mock.patch.object(forking.machine, "cores", return_value=4),
        mock.patch("torch.get_num_threads", return_value=threads),
        mock.patch("torch.set_num_threads") as set_threads,
    ):
        forking.prepare_to_fork(Workload(), mock.Mock())
    assert set_threads.call_args_list == calls

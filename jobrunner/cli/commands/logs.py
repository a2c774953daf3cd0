"""`jobrunner logs`: a submitted job's log so far."""

import argparse

from ...hosts import receipt, watch
from . import submitted


def configure(parser: argparse.ArgumentParser) -> None:
    submitted.add_argument(parser)


def main(args: argparse.Namespace) -> int:
    found = receipt.find(args.results)
    with watch.leaving_jobs_running(found):
        for each in found:
            follower = watch.Follower(each, labelled=len(found) > 1)
            if each.exit_code is not None:
                for line in each.kept_log():
                    follower.say(line)
                continue
            state = follower.host.state(each)
            if state.phase == "waiting":
                follower.say(f"waiting: {state.detail}")
            else:
                follower.read_log()
    return 0

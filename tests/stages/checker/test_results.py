from jobrunner.stages.checker.core.results import Findings, gaps_of


def test_the_gaps_of_several_calls_are_summed_and_say_whose_they_are():
    first, second = Findings(not_covered=["no reference"]), Findings(not_covered=["no reference", "no backward"])
    first.cut["time ran out"].update(sizes=2)
    second.cut["time ran out"].update(sizes=1, twice=1)
    assert gaps_of({"call 1": first, "call 2": second}) == [
        "no reference",
        "call 2: no backward",
        "4 cases did not run, as time ran out: sizes, a second backward pass",
    ]

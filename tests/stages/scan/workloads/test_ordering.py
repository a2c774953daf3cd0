from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.scan.workloads import ordering
from jobrunner.stages.scan.workloads.ordering import Case


def test_files_named_after_kernels_come_first_and_folders_take_turns():
    paths = ["a/test_docs.py", "a/test_norm.py", "a/test_rope.py", "b/rope_test.py"]
    assert ordering.files(paths, ["kit.ops.norm", "kit.rope.fused"]) == [
        "b/rope_test.py",
        "a/test_norm.py",
        "a/test_rope.py",
        "a/test_docs.py",
    ]


def test_small_cases_with_new_options_come_first_and_expected_errors_last():
    cases = [
        Case("raises", "raises", {}, expects_error=True),
        Case("large-mean", "loss", {"shape": (4096, 32000), "reduction": "mean"}),
        Case("medium-mean", "loss", {"shape": (64, 100), "reduction": "mean"}),
        Case("large-sum", "loss", {"shape": (4096, 32000), "reduction": "sum"}),
        Case("small-mean", "loss", {"shape": (3, 7), "reduction": "mean"}),
        Case("norm", "norm", {}),
    ]
    assert ordering.tests(cases) == ["small-mean", "norm", "large-sum", "medium-mean", "large-mean", "raises"]


@given(st.lists(st.tuples(st.sampled_from("fg"), st.dictionaries(st.sampled_from("xy"), st.integers(-2, 9)))))
def test_every_test_is_ordered_once(drawn):
    cases = [Case(str(number), *each) for number, each in enumerate(drawn)]
    assert sorted(ordering.tests(cases)) == sorted(case.name for case in cases)

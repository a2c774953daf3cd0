from hypothesis import given
from hypothesis import strategies as st

from jobrunner.run.lines import Lines


@given(st.lists(st.sampled_from([b"SUM ", b"SU", b"x", b"{}", b"\n"])).map(b"".join), st.integers(1, 7))
def test_lines_are_found_however_output_is_cut(data, size):
    found = []
    lines = Lines(found.append, b"SUM ")
    for start in range(0, len(data), size):
        lines.feed(data[start : start + size])
    lines.flush()
    assert found == [rest for line in data.split(b"\n") if (rest := line.partition(b"SUM ")[2]).strip()]

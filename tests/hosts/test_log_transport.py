import random

from hypothesis import given
from hypothesis import strategies as st

from jobrunner.hosts import log_transport

contents = st.builds(lambda seed, size: random.Random(seed).randbytes(size), st.integers(), st.integers(0, 40_000))


@given(contents, st.lists(st.text()), st.text(), st.randoms())
def test_content_survives_noise_prefixes_repeats_and_disorder(content, noise, prefix, rng):
    lines = [prefix + line for line in log_transport.encode("job-1", content)] * 2
    lines += [*noise, *log_transport.encode("job-10", b"another job's")]
    rng.shuffle(lines)
    assert log_transport.decode("job-1", lines) == content


@given(contents, st.data())
def test_lost_or_cut_line_gives_nothing_rather_than_part(content, data):
    lines = list(log_transport.encode("job", content))
    victim = data.draw(st.integers(0, len(lines) - 1))
    lines[victim] = lines[victim][: data.draw(st.integers(0, len(lines[victim]) - 1))]
    assert log_transport.decode("job", lines) is None


def test_last_whole_copy_wins():
    lines = [
        *log_transport.encode("job", b"first"),
        *log_transport.encode("job", b"second"),
        next(log_transport.encode("job", bytes(20_000))),
    ]
    assert log_transport.decode("job", lines) == b"second"

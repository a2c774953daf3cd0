"""Signing many files together."""

import os

from hypothesis import given, settings
from hypothesis import strategies as st

from jobrunner.run.inputs import groups

FOLDERS = st.lists(st.sampled_from("abc"), min_size=1, max_size=4).map(lambda parts: "/no-such/" + "/".join(parts))


@given(st.dictionaries(st.tuples(FOLDERS, st.sampled_from([".jpg", "", ".0"])), st.integers(1, 40)), st.integers(0, 99))
def test_every_file_is_in_exactly_one_group_which_covers_it(counts, most):
    files = {f"{folder}/f{index}{suffix}" for (folder, suffix), count in counts.items() for index in range(count)}
    gathered = groups.gather(files, most)
    assert sorted(path for members in gathered.values() for path in members) == sorted(files)
    assert all(groups.covers(group, path) for group, members in gathered.items() for path in members)
    assert len(gathered) <= max(most, 40)


@settings(max_examples=30, deadline=None)
@given(st.sets(st.integers(0, 19)), st.integers(0, 19))
def test_only_an_edit_to_a_file_that_was_read_counts(tmp_path_factory, read, edited):
    folder = tmp_path_factory.mktemp("group")
    files = [folder / f"{index}.dat" for index in range(20)]
    for path in files:
        path.touch()
    group = f"{folder}/**/*.dat"
    signature = groups.Signer().sign(group, {str(files[index]) for index in read})
    os.utime(files[edited], (0, 0))
    assert groups.Signer().is_same(group, signature, with_times=True) == (edited not in read)
    assert groups.Signer().is_same(group, signature, with_times=False)

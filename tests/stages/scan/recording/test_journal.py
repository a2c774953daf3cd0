import json
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.scan.recording.journal import Call, Journal, Obstacle, Seen, Target

TARGET = Target("autograd", "kit", "Scale")


def written(folder, names):
    journal = Journal(folder)
    journal.write("began")
    for name in names:
        journal.write("fact", name=name)
    journal.write("ended")
    return journal, folder / "journal.jsonl"


def test_a_line_that_is_read_while_it_is_written_is_read_again_whole(tmp_path):
    journal, path = written(tmp_path, ["started"])
    content = path.read_bytes()
    for length in range(0, len(content) + 1):
        path.write_bytes(content[:length])
        journal.catch_up()
    assert journal.facts == {"started"}
    assert journal.is_whole()


@given(st.data())
def test_no_loss_from_the_journal_goes_unnoticed(data):
    with tempfile.TemporaryDirectory() as folder:
        journal, path = written(Path(folder), "abc")
        content = path.read_bytes()
        first_line = content.index(b"\n") + 1
        path.write_bytes(content[:first_line])
        journal.catch_up()
        edges = [0, *(index + 1 for index, byte in enumerate(content) if byte == ord("\n"))]
        place = st.sampled_from(edges) | st.integers(0, len(content))
        start, end = sorted(data.draw(st.lists(place, min_size=2, max_size=2, unique=True)))
        remaining = content[:start] + content[end:]
        path.write_bytes(remaining)
        if journal.is_whole() and not journal.unended:  # then all lines are there, such as with a space less
            assert [json.loads(line)["line"] for line in remaining.splitlines()] == [1, 2, 3, 4, 5]


def test_a_journal_that_is_gone_is_not_whole(tmp_path):
    journal, path = written(tmp_path, [])
    path.unlink()
    assert not journal.is_whole()


def test_a_call_whose_file_is_lost_or_cut_is_not_kept(tmp_path):
    journal = Journal(tmp_path)
    for name, content in {"whole": "1234", "cut": "12", "lost": None}.items():
        journal.write("call", Call(TARGET, {"mode": name}, 1, file=name, file_bytes=4))
        if content:
            (tmp_path / name).write_text(content)
    journal.catch_up()
    journal.drop_lost_calls()
    assert [call.file for call in journal.targets[TARGET].kept] == ["whole"]
    assert journal.targets[TARGET].unsaved == ["the file of a recorded call was lost or cut short"]


def test_only_a_kept_call_with_the_same_options_stands_for_one_that_was_not_saved():
    obstacles = [Obstacle("alike", {"mode": "'a'"}), Obstacle("unlike", {"mode": "'b'"}), Obstacle("unknown")]
    calls = [Call(TARGET, {"mode": "'a'"}, 1, file="a.pt"), Call(TARGET, {"mode": "'b'"}, 1)]
    assert Seen(calls, obstacles=obstacles).unsaved == ["unlike", "unknown"]
    assert Seen(obstacles=obstacles).unsaved == ["alike", "unlike", "unknown"]

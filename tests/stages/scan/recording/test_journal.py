import io
from pathlib import Path

from jobrunner.stages.scan.recording.journal import Journal

LINE = b'{"event": "fact", "about": null, "name": "started"}\n'


class Growing(io.BytesIO):
    """The end of its line arrives just after a reader has reached the middle."""

    def __iter__(self):
        return iter([LINE[:20], LINE[20:]])


def test_a_line_that_is_read_while_it_is_written_is_read_again_whole(tmp_path, monkeypatch):
    journal = Journal(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda *_: Growing())
        journal.catch_up()
    (tmp_path / "journal.jsonl").write_bytes(LINE)
    journal.catch_up()
    assert journal.facts == {"started"}

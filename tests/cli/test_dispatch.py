from jobrunner.cli.dispatch import TASKS


def test_help_lists_each_command_under_its_task(ws):
    assert ws.cli("--help") == 0
    paragraphs = [paragraph.splitlines() for paragraph in ws.output.split("\n\n")]
    listed = {lines[0]: [line.split()[0] for line in lines[1:]] for lines in paragraphs}
    assert {task: listed[f"{task}:"] for task in TASKS} == {task: list(names) for task, names in TASKS.items()}


def test_a_mistyped_command_gets_a_suggestion(ws):
    assert ws.cli("comapre", "a", "b") == 2
    assert "did you mean 'compare'?" in ws.output

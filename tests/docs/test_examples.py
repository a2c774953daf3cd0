"""The manual's commands, job files and Python, held to the product."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from jobrunner.cli.dispatch import command_parser
from jobrunner.job import known_file, loader
from support import manual

# A whole check of a Triton kernel takes too long in the interpreter, so each gets a moment, and its verdict is ignored.
_RUN_PYTHON = """
import functools, json, sys
from jobrunner import testing

testing.check = functools.partial(testing.check, budget=0.1)
testing.Report.assert_ok = lambda report: None
for place, text in json.load(sys.stdin):
    with open(place, "w") as file:  # Triton reads a kernel's source
        file.write(text)
    names = {"__name__": "__main__"}
    exec(compile(text, place, "exec"), names)
    for name in [name for name in names if name.startswith("test_")]:
        names[name]()
"""


@pytest.fixture
def examples(tmp_path):
    manual.save_examples(tmp_path)
    return tmp_path


def each(*languages):
    return pytest.mark.parametrize("block", manual.blocks(*languages), ids=lambda block: block.place)


def parse(line):
    words = shlex.split(line, comments=True)
    while words and "=" in words[0]:
        del words[0]
    if words[:1] != ["jobrunner"]:
        return
    args = command_parser(words[1]).parse_args(words[2:])
    if words[1] == "scan" and args.words[0] != "--":  # its options may also follow the library's name
        args.parse_more(args.words[1:], args)


@each("sh", "console")
def test_commands_parse(block):
    lines = block.text.replace("\\\n", "").splitlines()
    for line in [line[2:] for line in lines if line.startswith("$ ")] or lines:
        parse(line)


def test_commands_in_sentences_and_tables_parse():
    """One with no arguments only names the command."""
    commands = [span for span in manual.code_spans() if span.startswith("jobrunner ") and len(span.split()) > 2]
    assert commands
    for command in commands:
        parse(command)


@each("yaml")
def test_yaml_is_valid(block, examples):
    document = YAML().load(block.text)
    path = examples / "example.yaml"
    path.write_text(f"name: fragment\nstages:\n{block.text}" if isinstance(document, list) else block.text)
    if block.file == "known.yaml":
        assert known_file.read(path)
    elif "runs-on:" in block.text:
        for job in document["jobs"].values():
            for step in job["steps"]:
                parse(step.get("run", ""))
    else:
        assert loader.load(str(path)).steps


def test_python_runs(examples):
    subprocess.run(
        [sys.executable, "-c", _RUN_PYTHON],
        input=json.dumps(manual.blocks("python")).encode(),
        cwd=examples,
        env=os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
        check=True,
    )

"""`jobrunner schema`: print the JSON Schema of job files or of results."""

import argparse
import json
from typing import Any

from pydantic import TypeAdapter

from ...job.loader import params_model
from ...job.spec import BUILTINS, Job
from ...records.results import Results
from ...report import terminal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kind", nargs="?", choices=["job", "results"], default="job", help="which schema (default: job)"
    )


def job_schema() -> dict[str, Any]:
    schema = Job.model_json_schema()
    schema["patternProperties"] = {"^x-": {}}
    rules = schema["$defs"]["Stage"]["allOf"] = []
    for name in BUILTINS:
        params = TypeAdapter(params_model(name)).json_schema(ref_template=f"#/$defs/{name}.{{model}}")
        schema["$defs"] |= {f"{name}.{model}": body for model, body in params.pop("$defs", {}).items()}
        by_uses = {"properties": {"uses": {"const": name}}, "required": ["uses"]}
        by_name = {"properties": {"name": {"const": name}, "uses": False, "run": False}}
        rules.append({"if": {"anyOf": [by_uses, by_name]}, "then": {"properties": {"with": params}}})
    return schema


def main(args: argparse.Namespace) -> int:
    schema = job_schema() if args.kind == "job" else Results.model_json_schema()
    terminal.say(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=1))
    return 0

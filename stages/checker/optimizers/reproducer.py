"""A script that shows one fault of an optimizer with nothing but torch and the callables."""

import ast
from collections.abc import Mapping
from typing import Any

from ..core.results import Reproducer, Result
from ..faults import scripts
from . import measures, run_script, simulated
from .audit import Audit
from .cases import ACCURACY_QUESTIONS, Case, Habits

_HANG_SECONDS = 120
_WITHOUT_TIES = (
    "def without_ties(errors): "
    f"return errors.abs().flatten().sort().values[: errors.numel() - errors.numel() // {measures.ELEMENTS_PER_TIE}]"
)
_FINITE = 'if not all(update.isfinite().all() for update in got): sys.exit("the weights are not finite")'


def _options(*layers: Mapping[str, Any]) -> str:
    """Raises ValueError or SyntaxError if a value cannot be written down, as a function cannot."""
    merged = {key: value for layer in layers for key, value in layer.items()}
    text = repr({key: tuple(value) if isinstance(value, list) else value for key, value in merged.items()})
    ast.literal_eval(text)
    return text


def _in_a_child() -> list[str]:
    """For a fault that kills or hangs its process, which could then give no exit code of its own."""
    return [
        'if "REPRODUCER_CHILD" not in os.environ:',
        '    import subprocess; command, env = [sys.executable, *sys.argv], {**os.environ, "REPRODUCER_CHILD": "1"}',
        f"    try: code = subprocess.run(command, env=env, timeout={_HANG_SECONDS}).returncode",
        f'    except subprocess.TimeoutExpired: sys.exit("it hung for {_HANG_SECONDS} seconds")',
        '    sys.exit(code if code in (0, 1, 2) else f"the process ended with code {code}")',
    ]


def _guarded(statement: str, case: Case, result: Result) -> list[str]:
    """The candidate's turn. The same exception is the fault again, and any other leaves it unjudged."""
    if result.outcome == "crashed" and result.traceback:
        name = result.detail.partition(":")[0]
        return [
            f"try: {statement}",
            "except Exception as error:",
            f"    traceback.print_exc(); sys.exit(1 if type(error).__name__ == {name!r} else 2)",
        ]
    if case.may_refuse and case.scenario.transposed:
        return [
            f"try: {statement}",
            "except (ValueError, NotImplementedError, AssertionError, RuntimeError) as error:",
            '    print(error); sys.exit(0 if "contiguous" in str(error) or "stride" in str(error) else 2)  # a refusal',
        ]
    return [statement]


def _error_lines(case: Case) -> list[str]:
    """Defines `errors`, from `got` and `wanted`. The formulas are those of measures.py."""
    if case.question == "worst error":
        return ["errors = [(a - b).abs().max() / b.abs().max() for a, b in zip(got, wanted)]"]
    if case.question == "bias":
        return [
            "signs = [(start[-1].sign() == a) & (wanted[-1].sign() == b) for a in (-1, 1) for b in (-1, 1)]",
            "errors = [((got[-1] - wanted[-1])[each].sum() / wanted[-1][each].sum()).abs() for each in signs]",
        ]
    if case.question == "same":
        return [
            "got, wanted = (torch.cat([update.flatten() for update in updates]) for updates in (got, wanted))",
            "errors = [(got - wanted).norm() / wanted.norm()]",
        ]
    return [
        _WITHOUT_TIES,
        "errors = [without_ties(a - b).norm() / b.norm() for a, b in zip(got, wanted)]",
    ]


def _comparison(audit: Audit, case: Case, result: Result, candidate_run: str) -> list[str]:
    if case.question == "same":
        wanted = f"wanted = run(candidate, OPTIONS, DTYPE, {audit.device!r}, False)[0]"
        lines = [wanted, *_guarded(candidate_run, case, result)]
    else:
        shared = _options(audit.options, case.scenario.options)
        lines = [f'wanted = run(reference, {shared}, torch.float64, "cpu", False)[0]']
        lines += _guarded(candidate_run, case, result)
    allowed = result.data["allowed"]
    return [
        *lines,
        _FINITE,
        *_error_lines(case),
        f'print("relative error of the update:", float(torch.stack(errors).max()), "; allowed: {allowed!r}")',
        f"if not all(error <= {allowed!r} for error in errors): sys.exit(1)",
    ]


def _verdict(audit: Audit, habits: Habits, case: Case, result: Result) -> list[str]:
    candidate_run = f"got, optimizer, params = run(candidate, OPTIONS, DTYPE, {audit.device!r}, True)"
    if result.outcome != "wrong" and case.question == "same":  # either of its two runs may be the one that crashes
        candidate_run += f"; run(candidate, OPTIONS, DTYPE, {audit.device!r}, False)"
    if result.outcome == "wrong" and case.question in (*ACCURACY_QUESTIONS, "same"):
        return _comparison(audit, case, result, candidate_run)
    lines = _guarded(candidate_run, case, result)
    if result.outcome != "wrong":
        return lines
    if case.question == "finite":
        lines.append(_FINITE)
    elif case.question == "idle weights":
        lines.append('if got[-1].any(): sys.exit("a parameter without a gradient has moved")')
    elif case.question == "idle state":
        parts = "optimizer" if habits.returns_list else "[optimizer]"
        lines += [
            f"entries = [entry for part in {parts} for entry in part.state.get(params[-1], {{}}).items()]",
            'held = [key for key, x in entries if not isinstance(x, int | float | None) and getattr(x, "ndim", 1)]',
            'if held: sys.exit(f"a frozen parameter has {held} allocated")',
        ]
    return lines


def _huge(audit: Audit, case: Case, result: Result) -> list[str]:
    rows = case.where["elements"] // case.scenario.shapes[0][1]
    return [
        "def ends(rows):",
        f"    param = torch.nn.Parameter(start[0].to({audit.device!r}).expand(rows, -1).clone())",
        "    optimizer = candidate([param], **OPTIONS)",
        '    if hasattr(optimizer, "train"): optimizer.train()',
        f"    for step in range({case.scenario.steps}):",
        f"        param.grad = gradient(0, step).to({audit.device!r}).expand(rows, -1).clone()",
        "        torch.manual_seed(step + 1); optimizer.step()",
        "    return torch.stack([param.detach()[0], param.detach()[-1]]).cpu()",
        "wanted = ends(1)",
        *_guarded(f"got = ends({rows})", case, result),
        'if not torch.equal(got, wanted): sys.exit("the first or the last row differs from a small parameter\'s")',
    ]


def _simulated_steps(audit: Audit, case: Case) -> list[str]:
    """The formulas are those of simulated.py."""
    read = "state(optimizer, param) if optimizer is tested else " if audit.has("state") else ""
    simulator_options = _options(audit.options, audit.simulator_options)
    return [
        _WITHOUT_TIES,
        "def read(optimizer, param):",
        f'    found = {{"master": param, **({read}optimizer.state.get(param, {{}}))}}',
        "    return {key: x.detach().cpu().clone() if torch.is_tensor(x) else x for key, x in found.items()}",
        "def step_from(factory, options, dtype, before, grad):",
        '    param = torch.nn.Parameter(before["master"].to(dtype, copy=True))',
        "    optimizer, param.grad = factory([param], **options), grad.to(dtype)",
        "    held = {key: x.to(dtype, copy=True) if torch.is_tensor(x) else x for key, x in before.items()}",
        '    del held["master"]',
        '    optimizer.state[param] = held | ({"step": torch.tensor(float(held["step"]))} if "step" in held else {})',
        "    optimizer.step()",
        "    return read(optimizer, param)",
        f"param = torch.nn.Parameter(start[-1].to({audit.device!r}, copy=True))",
        "tested = candidate([param], **OPTIONS)",
        f"for step in range({case.scenario.steps}):",
        "    before, grad = read(tested, param), gradient(len(shapes) - 1, step)",
        f"    param.grad = grad.to({audit.device!r}, copy=True)",
        "    torch.manual_seed(step + 1); tested.step()",
        "    after = read(tested, param)",
        f"    exact = step_from(reference, {_options(audit.options)}, torch.float64, before, grad)",
        f"    for key, x in step_from(simulator, {simulator_options}, torch.float32, before, grad).items():",
        "        if not torch.is_tensor(x) or x.shape != param.shape or key not in after: continue",
        '        x, change = x.double(), x.double() - (before[key].double() if key == "master" else 0)',
        f"        own = (x - exact.get(key, x)).abs() + {simulated.STEP_ERROR} * change.abs() + 2**-22 * x.abs()",
        '        error = (without_ties if key == "master" else abs)(after[key].double() - x)',
        f"        if not (error.norm() <= own.norm() and error.max() <= {simulated.WORST_ELEMENT_MARGIN} * own.max()):",
        '            sys.exit(f"at step {step + 1}, {key} is further from the simulator\'s than its rounding allows")',
    ]


def _roles(audit: Audit, habits: Habits, case: Case, result: Result) -> list[str]:
    """The callables that the script needs."""
    roles = ["candidate", "state"]
    if result.outcome == "wrong" and case.question in (*ACCURACY_QUESTIONS, "simulated steps"):
        roles.append("reference")
    if result.outcome == "wrong" and case.question == "simulated steps":
        roles.append("simulator")
    if case.scenario.release:
        roles.append("release")
    if "reference" in habits.takes_names:
        roles.append("reference")
    return [role for role in dict.fromkeys(roles) if audit.has(role)]


def _body(audit: Audit, habits: Habits, case: Case, result: Result) -> list[str]:
    scenario = case.scenario
    lines = run_script.input_lines(audit, scenario)
    own_options = _options(audit.options, audit.candidate_options, scenario.options, scenario.candidate_options)
    lines.append(f"OPTIONS = {own_options}")
    if case.question == "huge":
        return lines + _huge(audit, case, result)
    if case.question == "simulated steps" and result.outcome == "wrong":
        return lines + _simulated_steps(audit, case)
    watches_gradients = case.question == "gradients unchanged" and result.outcome == "wrong"
    lines += run_script.run_lines(audit, habits, scenario, case.control or scenario, watches_gradients)
    return lines + _verdict(audit, habits, case, result)


def write(title: str, audit: Audit, habits: Habits, case: Case, result: Result) -> Reproducer | None:
    """None if a script could not name a callable or an option, as with a lambda."""
    refs = {role: audit.refs[role] or "" for role in _roles(audit, habits, case, result)}
    if not all(refs.values()):
        return None
    try:
        body = _body(audit, habits, case, result)
    except (ValueError, SyntaxError):
        return None
    ended_its_process = result.outcome == "hung" or (result.outcome == "crashed" and not result.traceback)
    lines = [*scripts.opening(title, refs), "import io, random"]
    if ended_its_process:
        lines += _in_a_child()
    is_costly = result.outcome == "hung" or case.question == "huge"
    return Reproducer("\n".join([*lines, *body, 'print("the fault is gone")', ""]), is_costly=is_costly)

"""A scenario as the source of a function `run`, for a reproducer. It does what playing.py does, and no more."""

from dataclasses import dataclass

from .audit import Audit
from .scenario import Scenario
from .subject import first_seed, parameter_names


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def input_lines(audit: Audit, scenario: Scenario) -> list[str]:
    """Defines `start`, the first weights, and `gradient(index, step)`. The formulas are those of inputs.py."""
    weights = "noise(index, shape)"
    if scenario.even_weights:
        weights = f"({weights}.sign() + {weights}.frac())"
    seed = "index + 100 * (step + 1)"
    lines = [f"values = noise({seed}, shapes[index])"]
    if scenario.steady:
        lines.append("values = noise(index + 50, shapes[index]).sign() * (1 + values.tanh() / 2)")
    if scenario.sparse:
        lines += [f"values *= noise({seed} + 50, shapes[index]) > 0.5", "values[: len(values) // 2] = 0"]
    if scenario.zero_steps:
        lines.append(f"if step in {scenario.zero_steps!r}: values.zero_()")
    scaled = "values" if scenario.gradient_scale == 1 else f"(values * {scenario.gradient_scale!r})"
    generator = f"torch.Generator().manual_seed({first_seed(audit.seed)} + seed)"
    return [
        f"shapes, DTYPE = {list(scenario.shapes)}, torch.{audit.dtype}",
        f"def noise(seed, shape): return torch.randn(shape, generator={generator}, dtype=torch.float64)",
        f"start = [({weights} * {scenario.weight_scale!r}).to(DTYPE) for index, shape in enumerate(shapes)]",
        "def gradient(index, step):",
        *_indented([*lines, f"return {scaled}.to(DTYPE)"]),
    ]


@dataclass(frozen=True)
class Interface:
    """What the callables need, which a reproducer must do too."""

    takes_names: tuple[str, ...] = ()
    returns_list: bool = False
    has_modes: bool = False
    takes_groups: bool = False


@dataclass(frozen=True)
class RunWriter:
    """With `suspect=False` the function runs the control: plain layouts, ordinary steps and no checkpoint.

    With None, it also leaves out what the scenario does to options through the parameter groups.
    """

    audit: Audit
    interface: Interface
    scenario: Scenario

    @property
    def parts(self) -> str:
        return "optimizer" if self.interface.returns_list else "[optimizer]"

    def _each(self, call: str) -> str:
        return f"for part in optimizer: part.{call}" if self.interface.returns_list else f"optimizer.{call}"

    def _mode(self, mode: str) -> list[str]:
        line = f'[part.{mode}() for part in {self.parts} if hasattr(part, "{mode}")]'
        return [line] if self.interface.has_modes else []

    def _build(self) -> list[str]:
        scenario, groups = self.scenario, '[{"params": params}]' if self.interface.takes_groups else "params"
        if scenario.own_group:
            own = f"**({scenario.own_group!r} if suspect is not None else {{}})"
            groups = f'[{{"params": params[:-1]}}, {{"params": params[-1:], {own}}}]'
        keywords = "options"
        if self.interface.takes_names:
            names = f"dict(zip(params, {parameter_names(scenario.shapes)}))"
            takers = ", ".join(role for role in self.interface.takes_names if role != "simulator")
            keywords = f"(dict(options, names={names}) if factory in [{takers}] else options)"
        lines = [f"torch.manual_seed(0); optimizer = factory({groups}, **{keywords})"]
        if self.interface.returns_list:
            lines[0] += "; optimizer = optimizer if isinstance(optimizer, (list, tuple)) else [optimizer]"
        return lines

    def _change(self) -> list[str]:
        groups = "optimizer.param_groups"
        if self.interface.returns_list:
            groups = "[group for part in optimizer for group in part.param_groups]"
        return [
            f"for group in {groups}:",
            f"    for key, value in {self.scenario.changes!r}.items():",
            "        if key in group: group[key] = group[key].fill_(value) if torch.is_tensor(group[key]) else value",
        ]

    def _checkpoint(self, loads: bool) -> list[str]:
        saved, load = "optimizer.state_dict()", "optimizer.load_state_dict(torch.load(file, weights_only=False))"
        if self.interface.returns_list:
            saved = "[part.state_dict() for part in optimizer]"
            load = (
                "for part, saved in zip(optimizer, torch.load(file, weights_only=False)): part.load_state_dict(saved)"
            )
        lines = [f"file = io.BytesIO(); torch.save({saved}, file); file.seek(0)"]
        if loads:
            lines += ["params = [torch.nn.Parameter(param.detach().clone()) for param in params]", *self._build(), load]
        return lines

    def _events(self) -> list[str]:
        events, step = self.scenario.events, self.scenario.event_step
        if not events:
            return []
        if events == ("change",):
            return [f"if step == {step} and suspect is not None:", *_indented(self._change())]
        checkpoint = self._checkpoint(loads="load" in events)
        if "change" in events:  # the control changes its options before saving, and the suspect after loading
            body = [f"for event in {events} if suspect else {events[::-1]}:", '    if event == "change":']
            body += _indented(_indented(self._change()))
            body += ["    else:", *_indented(_indented([*self._mode("eval"), *checkpoint, *self._mode("train")]))]
        elif self.interface.has_modes:
            body = [*self._mode("eval"), "if suspect:", *_indented(checkpoint), *self._mode("train")]
        else:
            return [f"if suspect and step == {step}:", *_indented(checkpoint)]
        return [f"if step == {step}:", *_indented(body)]

    def _step(self, after_step: list[str]) -> list[str]:
        scenario = self.scenario
        lines = ["grads = [gradient(index, step).to(device, dtype) for index in range(len(params))]"]
        if scenario.transposed in ("gradient", "both"):
            lines.append("if suspect: grads[-1] = grads[-1].t().contiguous().t()")
        if scenario.sparse == "tensor":
            lines.append("grads[-1] = grads[-1].to_sparse(1)")
        if scenario.absent_steps:
            lines.append(f"if step in {scenario.absent_steps!r}: grads[-1] = None")
        lines.append("torch.manual_seed(step + 1); random.seed(step + 1)")
        if scenario.release:
            lines += [
                "if suspect:",
                "    torch.autograd.backward([(param * grad).sum() for param, grad in zip(params, grads)])",
                '    if any(param.grad is not None for param in params): sys.exit("a gradient is still allocated")',
                "    continue",
            ]
        return [*lines, "for param, grad in zip(params, grads): param.grad = grad", self._each("step()"), *after_step]

    def _weights(self) -> str:
        if not self.audit.has("state"):
            return "params"
        return '[state(optimizer, param).get("master", param) if factory is candidate else param for param in params]'

    def lines(self, *after_step: str) -> list[str]:
        """Defines `run`, which returns each parameter's update, the optimizer and its parameters."""
        scenario = self.scenario
        body = ["params = [torch.nn.Parameter(values.to(device, dtype, copy=True)) for values in start]"]
        if scenario.transposed in ("parameter", "both"):
            body.append("if suspect: params[-1].data = params[-1].data.t().contiguous().t()")
        if scenario.frozen:
            body.append("params[-1].requires_grad_(False)")
        body += [*self._build(), *self._mode("train")]
        if scenario.release:
            body.append("handle = release(torch.nn.ParameterList(params), optimizer) if suspect else None")
        body += [f"for step in range({scenario.steps}):", *_indented([*self._events(), *self._step(list(after_step))])]
        body += self._mode("eval")
        updates = f"[end.detach().cpu().double() - first.double() for end, first in zip({self._weights()}, start)]"
        body.append(f"return {updates}, optimizer, params")
        return ["def run(factory, options, dtype, device, suspect):", *_indented(body)]

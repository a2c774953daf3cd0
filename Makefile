PYTHON ?= python3
BIN := .venv/bin
LOCK := jobrunner/constraints.txt
# Installed only where the machine has no torch of its own.
TORCH ?= torch==2.13.0

INSTALL = $(BIN)/python -m pip install -qq -c $(LOCK)
HAS_TORCH = -c 'import importlib.util as u; exit(not u.find_spec("torch"))'
HAS_GPU = $(BIN)/python -c 'from jobrunner.base import machine; exit("gpu" not in machine.describe())'

.PHONY: audit test lint docs bench lock

# ARGS goes to `jobrunner run`: make audit ARGS="--only gpt_smoke"
audit: .venv/ready
	@if $(HAS_GPU); then job=flashoptim; \
	else echo "No CUDA GPU found: running flashadamw-cpu instead of flashoptim."; job=flashadamw-cpu; fi; \
	$(BIN)/jobrunner run $$job $(ARGS)

test: .venv/ready-for-tests
	$(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 8 --dist loadfile $(ARGS)

lint: .venv/ready-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	.ci/check-imports
	$(BIN)/mypy

# Brings the manual's reference tables up to date with the source.
docs: .venv/ready
	$(BIN)/python -P .ci/reference.py

# DATA is a shard of GPT-2 tokens, and UPSTREAM a checkout of FlashOptim. By default both are the `flashoptim` job's.
bench: .venv/ready-for-tests
	$(BIN)/python benchmarks/targets.py $(if $(UPSTREAM),--upstream "$(UPSTREAM)") $(if $(DATA),--data "$(DATA)")
	@if $(HAS_GPU); then set -ex; \
	$(BIN)/python benchmarks/plain_suite.py $(if $(UPSTREAM),--upstream "$(UPSTREAM)"); \
	$(BIN)/python benchmarks/training.py $(if $(DATA),"$(DATA)"); \
	$(BIN)/python benchmarks/faults.py --parallel 8; \
	else echo "No CUDA GPU found: plain pytest, training and the GPU's bugs are left out."; \
	$(BIN)/python benchmarks/faults.py --device cpu --parallel 2; fi
	$(BIN)/python benchmarks/planted_changes.py --parallel 2
	$(BIN)/python benchmarks/overhead.py
	$(BIN)/python benchmarks/compare.py
	$(BIN)/python benchmarks/scale.py

# Writes the versions now in .venv to the lock.
lock:
	$(BIN)/python -P .ci/lock.py > $(LOCK).new && mv $(LOCK).new $(LOCK)

# The venv sees the machine's packages behind its own, which is how it reuses a torch.
.venv/ready: pyproject.toml $(LOCK)
	@echo "Setting up .venv; the first time, this takes a few minutes."
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@if $(PYTHON) $(HAS_TORCH); then \
		$(PYTHON) -c 'import site; print("import site; list(map(site.addsitedir, %a))" % [*site.getsitepackages(), site.getusersitepackages()])' \
		> .venv/machine.pth && mv .venv/machine.pth "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/zz_machine.pth"; fi
	@$(BIN)/python $(HAS_TORCH) || $(INSTALL) '$(TORCH)'
	@$(INSTALL) --editable .
	@$(BIN)/python -m compileall -q jobrunner stages
	@touch $@

.venv/ready-for-tests: .venv/ready
	@$(INSTALL) --no-build-isolation --editable '.[dev]'
	@touch $@

include hosts.mk

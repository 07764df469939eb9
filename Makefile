# Needs only Python 3.11 or newer. Options: PYTHON=/path/to/python, and PORT=8080 for `make demo`.

PYTHONS := python3 python3.14 python3.13 python3.12 python3.11 python
IS_RECENT := import sys; sys.exit(sys.version_info < (3, 11))
IDENTITY := import os, sys; print(os.path.realpath(sys.base_prefix), sys.version)
STAMP := .venv/.done

.PHONY: install install-product demo test test-all chaos mutants bench lock venv
.NOTPARALLEL:

# The stamp goes by content, because a checkout or a copy changes the times of files.
# uv is several times faster, but does not read pip's settings, so it is used only if it was put into .venv.
install: PACKAGES := -r requirements.txt -e .
install-product: PACKAGES := -c requirements.txt -e ".[testing]"
install install-product: venv
	@wanted=$$(pwd -P; cat requirements.txt pyproject.toml | cksum); \
	[ "$$wanted" = "$$(cat $(STAMP)-$@ 2>/dev/null)" ] || { \
		echo "Installing agentflow and its dependencies into .venv, which takes a minute or two" && \
		{ [ -x .venv/bin/uv ] && .venv/bin/uv pip install --quiet --python .venv --compile-bytecode $(PACKAGES) \
			|| .venv/bin/python -m pip install --disable-pip-version-check --quiet $(PACKAGES); } && \
		for stamp in $@ install-product; do printf '%s\n' "$$wanted" > $(STAMP)-$$stamp; done; \
	}

demo: install-product
	@exec .venv/bin/agentflow demo $(if $(PORT),--port $(PORT))

# Leaves out the slowest tests on real processes and browsers, to keep CI under 15 minutes.
test: SELECTION := -m "not thorough"
test test-all: install
	@.venv/bin/python tests/browser/chromium.py
	@.venv/bin/python -m compileall -q agentflow approvals audit
	.venv/bin/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder $(SELECTION)

# About ten minutes, on a quiet machine. For another seed or size: make chaos CHAOS_OPTIONS="--seed 2 --runs 100 --faults 20"
chaos: install
	@exec .venv/bin/python -m tests.chaos --agents 100 $(CHAOS_OPTIONS)

# About fifteen minutes. tests/mutation/guards.toml names the guards.
mutants: install
	for part in deciding verifier transitions; do \
		PYTHONPATH=. .venv/bin/pytest -q -p tests.mutation.plugin --guards $$part -m "not thorough" -o faulthandler_timeout=0 || exit; \
	done

# About ten minutes, on a quiet machine. `python3 benchmarks/run.py --help` has the options.
bench: install
	@exec .venv/bin/python benchmarks/run.py $(BENCH_OPTIONS)

# Keeps the current pins where it can. To move them: make lock LOCK_OPTIONS=--upgrade
lock: venv
	@command -v uv >/dev/null || .venv/bin/python -m pip install --disable-pip-version-check --quiet uv
	PATH="$$PATH:.venv/bin" uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--fork-strategy fewest --no-annotate --custom-compile-command "make lock" -o requirements.txt $(LOCK_OPTIONS)

# Makes .venv afresh if it is missing, half made, moved here from elsewhere, or not of the PYTHON asked for.
venv:
	@[ -x .venv/bin/pip ] && .venv/bin/python -c '$(IS_RECENT)' 2>/dev/null \
		&& { [ ! -f $(STAMP)-install-product ] || [ "$$(head -n 1 $(STAMP)-install-product)" = "$$(pwd -P)" ]; } \
		$(if $(PYTHON),&& [ "$$(.venv/bin/python -c '$(IDENTITY)')" = "$$("$(PYTHON)" -c '$(IDENTITY)' 2>&1)" ]) \
		&& exit 0; \
	[ ! -L .venv ] || { echo ".venv is a link, and making it afresh would empty its target. Remove the link." >&2; exit 1; }; \
	problem="agentflow needs Python 3.11 or newer$(if $(PYTHON), and $(PYTHON) is not that): install it, or name it with PYTHON=/path/to/python."; \
	for python in $(if $(PYTHON),"$(PYTHON)",$(PYTHONS)); do \
		"$$python" -c '$(IS_RECENT)' 2>/dev/null || continue; \
		"$$python" -c 'import venv, ensurepip' 2>/dev/null && exec "$$python" -m venv --clear .venv; \
		problem="$$python cannot make virtual environments: install its venv package (python3-venv on Debian and Ubuntu)."; \
	done; \
	echo "$$problem" >&2; exit 1

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/unseat demo

# The tests with a control plane mostly wait, so the others run beside them, at a lower priority.
# Each process that a test starts would otherwise compile the source under PYTHONDONTWRITEBYTECODE.
test: .venv/installed
	@$(BIN)/python -m compileall -q shared services simulator lab cli
ifdef ARGS
	$(BIN)/pytest $(ARGS)
else
	@report=$$(mktemp); trap 'kill $$others 2>/dev/null; rm -f $$report' EXIT; trap 'exit 130' INT TERM; \
	nice $(BIN)/pytest -m 'not control_plane' -o cache_dir=.pytest_cache/others >$$report 2>&1 & others=$$!; \
	$(BIN)/pytest -m control_plane; first=$$?; \
	wait $$others; second=$$?; others=; cat $$report; \
	test $$first$$second = 00
endif

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable '.[demo,dev]'
	touch $@

PYTHON ?= python3
BIN := .venv/bin
FOLDERS := api cli cluster core data ensemble evaluation report search_spaces service sim trainers

.PHONY: demo test test-system test-gpu lint benchmark docs install

demo: install
	$(BIN)/hemostream demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Needs chromium, strace, iproute2, sshd, rsync and SeaweedFS's weed, and root for its namespaces.
test-system: install
	$(BIN)/pytest -m system --numprocesses 2 --dist loadfile

# Needs an NVIDIA GPU, and a PYTHON with torch, numpy, pyarrow, timm, pytest and Hemostream (--no-deps is enough).
test-gpu:
	$(PYTHON) -P -m pytest tests/gpu --confcutdir tests/gpu

# The peer has an environment of its own. DATA is what `python benchmarks/speed --help` describes.
benchmark: | .tools/bin/uv
	UV_PROJECT_ENVIRONMENT=.tools/benchmark .tools/bin/uv sync --locked --group benchmark
	.tools/benchmark/bin/python benchmarks/speed $(DATA)

# The README's picture needs chromium.
docs: install
	$(BIN)/python docs/scripts/commands.py > docs/commands.md
	$(BIN)/python docs/scripts/picture.py docs/report.png

# mypy and import-linter cannot follow the mapping of top-level folders into the package, so they get it as links.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint/hemostream && touch build/lint/hemostream/__init__.py
	for folder in $(FOLDERS); do \
		ln -s $(CURDIR)/$$folder build/lint/hemostream/; done
	cd build/lint && $(CURDIR)/$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p hemostream
	cd build/lint && $(CURDIR)/$(BIN)/lint-imports ../../pyproject.toml --no-cache --no-logo

install: .venv/.installed

.venv/.installed: pyproject.toml uv.lock | .tools/bin/uv
	.tools/bin/uv sync --locked
	touch $@

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet 'uv>=0.14,<0.15'

PYTHON ?= python3
HOST ?= 127.0.0.1
PORT ?= 8000
BIN := .venv/bin

.PHONY: install install-dev serve test pytest test-all test-lowest test-firefox test-images test-gpu test-pretend-gpu test-slow lint docs constraints solvers table1

# Three on two cores, since many tests wait for a timer or for another process.
PARALLEL := --numprocesses 3 --dist loadgroup --no-loadscope-reorder

install: .venv/installed
install-dev: .venv/installed-dev

# pip would compile on one core, and a third of it never runs. Files that are not for this Python are passed over.
.venv/installed .venv/installed-dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable '.$(if $(findstring dev,$@),[dev])'
	$(BIN)/python -m compileall -qq -j 0 -x '/tests?/|transformers/models/(?!auto|dinov2)' .venv/lib app worker models client || true
	touch .venv/installed $@

serve: install
	$(BIN)/certmatch serve --host $(HOST) --port $(PORT)

test: install-dev
	$(MAKE) --jobs 2 lint pytest

pytest: install-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL) -m 'not slow'

test-all: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL)

# Every test, on the lowest versions that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear build/lowest
	build/lowest/bin/pip install uv
	build/lowest/bin/uv pip compile pyproject.toml --python build/lowest --extra cnn --resolution lowest-direct --no-deps -o build/lowest/versions.txt
	build/lowest/bin/uv pip install --python build/lowest --constraint build/lowest/versions.txt --editable '.[dev]'
	OMP_NUM_THREADS=1 build/lowest/bin/pytest $(PARALLEL)

test-gpu: install-dev
	$(BIN)/python -m benchmarks.gpu_report $(if $(PRETEND),--pretend)

test-pretend-gpu: install-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL) --pretend-cuda -m 'gpu or pretend' tests/gpu tests/models/certify

test-slow: install-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL) -m slow

test-firefox: install-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --firefox tests/page

test-images: install
	docker/check.sh

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/write_codes.py

constraints: install-dev
	(head -n 1 constraints.txt; $(BIN)/pip freeze --exclude-editable) > constraints.new
	mv constraints.new constraints.txt

DATA ?= ../shared/data
SOLVERS := $(patsubst %,build/%.safetensors,gmn pca-gm cie-h ngmv2 common asar)
export DATA

solvers: $(SOLVERS)

build/%.safetensors: | install
	mkdir -p build
	$(BIN)/certmatch train --architecture $* --data willow:$(DATA)/WILLOW-ObjectClass --warps 0 --steps 400 --out $@

table1: solvers
	$(BIN)/python -m benchmarks.solvers $(SOLVERS)

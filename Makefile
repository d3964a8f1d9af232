PYTHON ?= python3
HOST ?= 127.0.0.1
PORT ?= 8000
BIN := .venv/bin

.PHONY: install serve test lint constraints solvers table1

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

serve: install
	$(BIN)/certmatch serve --host $(HOST) --port $(PORT)

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

constraints:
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

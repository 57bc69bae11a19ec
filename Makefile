# Each target does its own set-up. `make demo VIDEO=path [TEXT="the words"] [VOICE=path]` dubs your own footage.
# This file must work with GNU make 3.81, which macOS ships.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SETUP := PYTHON='$(PYTHON)' VENV='$(VENV)' sh scripts/setup.sh
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile
# l2s-dub exits with 3 when the output is written and needs review.
ACCEPT_REVIEW_STATUS := || { status=$$?; [ $$status = 3 ] || exit $$status; }

# Passed through the environment unexpanded, so that quotes and dollar signs in them stay text.
unexport VIDEO TEXT VOICE
export DEMO_VIDEO := $(value VIDEO)
export DEMO_TEXT := $(value TEXT)
export DEMO_VOICE := $(value VOICE)

.PHONY: demo test test-media lint wheel bench samples setup setup-runtime
.NOTPARALLEL:

demo: setup-runtime
ifeq ($(value VIDEO),)
	$(BIN)/l2s-dub samples/lips.mp4 -o out/lips.mp4 --overwrite --voice alto $(ACCEPT_REVIEW_STATUS)
	$(BIN)/l2s-dub samples/script.mp4 -o out/script.mp4 --overwrite \
		--text "Good morning, and welcome to the cutting room." $(ACCEPT_REVIEW_STATUS)
else
	@$(BIN)/l2s-dub -o out/ $${DEMO_TEXT:+--text "$$DEMO_TEXT"} $${DEMO_VOICE:+--voice "$$DEMO_VOICE"} --overwrite \
		-- "$$DEMO_VIDEO" $(ACCEPT_REVIEW_STATUS)
endif

test: setup
	$(PYTEST)

test-media: setup
	ffmpeg -version | head -n 1
	$(PYTEST) tests/media

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: setup
	$(BIN)/python -m hatchling build --target wheel

bench: setup
	$(BIN)/python bench/stages.py $${DEMO_VIDEO:+"$$DEMO_VIDEO"}
	$(BIN)/python bench/features.py $${DEMO_VIDEO:+"$$DEMO_VIDEO"} $${DEMO_TEXT:+--text "$$DEMO_TEXT"}

samples: setup
	$(BIN)/python samples/render.py

setup:
	@$(SETUP) dev

setup-runtime:
	@$(SETUP) runtime

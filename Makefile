# `make JOB` is `python make.py JOB`.
PYTHON ?= python3
JOBS := run test test-slow test-gpu lint docs workers

.PHONY: $(JOBS)
# The jobs share one virtual environment.
.NOTPARALLEL:

$(JOBS):
	@$(PYTHON) make.py $@

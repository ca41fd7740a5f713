# The packages, built from a clone of the last commit and run with no checkout in sight.
.PHONY: test-package

test-package: ## Try `make install`, the .deb and the wheel from a fresh clone; ARGS goes to pytest
	$(Q)scripts/deps test
	$(Q)LOCKSTEP_CACHE=$(CACHE) $(VENV)/bin/pytest $(or $(ARGS),tests/package)

.PHONY: screenshots

screenshots: all $(O)/tests/outputs/store-batches ## Save every view of the page in build/screenshots
	$(Q)LOCKSTEP_BUILD=$(abspath $(O)) PYTHONPATH=tests/e2e $(VENV)/bin/python \
		tests/web/screenshots.py $(O)/screenshots $(ARGS)

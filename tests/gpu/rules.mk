# The checks for a machine with a GPU, and the archive that carries them to one.
GPU_BUNDLE := $(O)/lockstep-gpu.tar.gz

.PHONY: test-gpu gpu-bundle

test-gpu: all ## Check against a real GPU and torch.profiler; PYTHON must have PyTorch
	$(Q)LOCKSTEP_BUILD=$(abspath $(O)) $(or $(PYTHON),$(wildcard $(VENV)/bin/python),python3) \
		tests/gpu/main.py --output $(O)/gpu-results $(ARGS)

gpu-bundle: all simgpu ## Pack those checks, with the programs, into build/lockstep-gpu.tar.gz
	$(call say,BUNDLE,$(GPU_BUNDLE)) tests/gpu/bundle $(O) $(GPU_BUNDLE)

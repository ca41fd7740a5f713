# The image and the chart, on a real Kubernetes node of the test's own.
# The image is built with no network, so its npm packages and CUDA headers are fetched first.
.PHONY: test-k8s

test-k8s: ## Build the image and try the Helm chart on a real node; needs root; ARGS goes to pytest
	$(Q)scripts/deps test k8s
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) all simgpu
	$(Q)LOCKSTEP_CACHE=$(CACHE) scripts/npm-packages build >/dev/null
	$(Q)LOCKSTEP_CACHE=$(CACHE) CUDA_HOME= scripts/cuda-headers $(O)/gen/cuda-image
	$(Q)LOCKSTEP_BUILD=$(abspath $(O)) LOCKSTEP_CACHE=$(CACHE) $(VENV)/bin/pytest \
		$(or $(ARGS),tests/k8s)

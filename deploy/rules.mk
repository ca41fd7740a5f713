# The manifests for people without Helm.
.PHONY: manifests

manifests: ## Render deploy/manifests from the Helm chart
	$(Q)scripts/deps helm
	$(Q)PATH=$(CACHE)/kubernetes/bin:$$PATH deploy/helm/render deploy/manifests

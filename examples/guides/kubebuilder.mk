# These replace the four targets of the same names in a kubebuilder project's Makefile.
DUNNAGE ?= dunnage
ignore-not-found ?= false
# What to do with the custom resources that are left: delete, keep or orphan.
# If unset, a removal is refused when they would be deleted, stuck on a finalizer or unreadable.
instances ?=
delete = $(DUNNAGE) delete --yes --ignore-not-found=$(ignore-not-found) $(if $(instances),--instances $(instances))

.PHONY: install uninstall deploy undeploy

install: manifests ## Install or upgrade the CRDs, without losing a stored object.
	$(DUNNAGE) crds apply config/crd --yes

uninstall: ## Remove the CRDs.
	$(delete) --source config/crd --crds

deploy: manifests kustomize ## Deploy the controller, between the two halves of the change to its CRDs.
	cd config/manager && "$(KUSTOMIZE)" edit set image controller=$(IMG)
	$(DUNNAGE) crds apply config/default --phase widen --yes
	"$(KUSTOMIZE)" build config/default | "$(KUBECTL)" apply --server-side -f -
	"$(KUBECTL)" rollout status deployment -n "$$(sed -n 's/^namespace: //p' config/default/kustomization.yaml)"
	$(DUNNAGE) crds apply config/default --phase narrow --yes

undeploy: ## Remove the custom resources while the controller can clean up, and then the controller. The CRDs stay.
	$(delete) --source config/default

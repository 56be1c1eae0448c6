# The work is done in scripts/, which also installs the tools. See docs/development.md.

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help demo lab deploy undeploy generate verify test test-unit test-e2e test-live soak chaos mutants bench dist publish

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: ## See Nebula work on a throwaway cluster [DEMO_MODE=kind|namespaced|plain]
	@scripts/demo

lab: ## Leave a cluster up with Nebula installed; then use scripts/lab run and scripts/lab down
	@scripts/lab up
	@scripts/lab install

deploy: ## Build, push and install on your cluster: IMG=... [KIND_CLUSTER=...] [HELM_ARGS=...]
	@scripts/deploy install $(HELM_ARGS)

undeploy: ## Uninstall from your cluster [KIND_CLUSTER=...] [HELM_ARGS=...]
	@scripts/deploy uninstall $(HELM_ARGS)

generate: ## Regenerate deep copies, CRDs, RBAC rules, the values schema and the references
	@scripts/generate

verify: ## Lint and build everything, and check that go.mod and generated files are current
	@scripts/verify

test: test-unit test-e2e ## Run unit, chart, integration and end-to-end tests

test-unit: ## Run unit, chart and integration tests with the race detector [TEST_ARGS=...]
	@scripts/test unit $(TEST_ARGS)

test-e2e: ## Run end-to-end tests on a new cluster [TEST_ARGS=...]
	@scripts/test e2e $(TEST_ARGS)

test-live: ## Run the contract suite in a cloud, which costs money: MODAL_CREDENTIALS_FILE=... or AWS_CREDENTIALS_FILE=...
	@scripts/test-live $(TEST_ARGS)

soak: ## Run the end-to-end stories that make test has no time for, on a new cluster [TEST_ARGS=...]
	@scripts/test soak $(TEST_ARGS)

chaos: ## Run 10,000 Pods through 1,000 faults on stand-in clouds, with no lab [NEBULA_CHAOS_PLAN=...] [NEBULA_CHAOS_SEED=...]
	@scripts/test chaos $(TEST_ARGS)

mutants: ## Break design rules 1 to 5 in turn, and check that the faults expose each [RULES='1 4']
	@scripts/test mutants $(RULES)

bench: ## Measure Nebula on a new cluster [TEST_ARGS=...]
	@scripts/test bench $(TEST_ARGS)

dist: ## Build the chart, the image, the kubectl plugin and checksums into dist/ [VERSION=...] [REGISTRY=...] [PLATFORMS=...]
	@scripts/dist

publish: ## Push the release in dist/ to an OCI registry: REGISTRY=...
	@scripts/publish

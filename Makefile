TOOLS := .tools
TARGET := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)
# One feature set for everything that needs the AWS SDK, so that it compiles once.
EVERYTHING := --locked --workspace --all-features
WITHOUT_AWS := --locked --workspace --exclude tenon-aws
TEST_TOOLS := $(TOOLS)/moto/installed $(TOOLS)/operator-tools-installed
# Tests with a sandbox mostly wait, and each takes about 600 MB.
TEST_THREADS ?= 4
IMAGE := $(TARGET)/dist/tenon-image.tar
GUEST := $(TOOLS)/guest
# The ends and the middle of the range in src/controllers/versions.rs, and one before it.
KUBERNETES_VERSIONS ?= 1.30.3 1.32.3 1.34.3
UNSUPPORTED_KUBERNETES := 1.29.4
WITH_CLIPPY := RUSTC_WORKSPACE_WRAPPER="$(CURDIR)/scripts/clippy-rustc.sh"

.PHONY: demo test test-planner test-quick test-smoke test-slow test-page test-upstream test-node test-machines test-outside guest-image test-image test-versions test-differential soak fuzz bench clippy lint generate dist image tools test-tools lint-tools
.NOTPARALLEL:

demo: tools ## Watch Tenon provision, add a runtime and repair daemons, in a sandbox
	cargo build --locked
	PATH="$(CURDIR)/$(TOOLS)/bin:$$PATH" scripts/demo.sh "$(TARGET)/debug/tenon"

test: test-tools ## Every test but the slow ones, the AWS provider's included
	cargo test $(EVERYTHING) --no-fail-fast -- --test-threads=$(TEST_THREADS)

test-planner: ## The planner's tests alone, which are pure
	cargo test $(WITHOUT_AWS) --test planner

test-quick: ## The tests that need no control plane and no AWS SDK
	cargo test $(WITHOUT_AWS) --lib --test planner --test cli --test fuzz --test released --test ec2

test-smoke: tools ## One test with a sandbox for each main path
	cargo test $(WITHOUT_AWS) --test cluster smoke:: -- --test-threads=$(TEST_THREADS)

test-versions: ## The smoke tests on each of KUBERNETES_VERSIONS, and the warning on an older release
	for version in $(KUBERNETES_VERSIONS) $(UNSUPPORTED_KUBERNETES); do \
	  tests=$$([ $$version = $(UNSUPPORTED_KUBERNETES) ] && echo versions::smoke:: || echo smoke::); \
	  echo "Kubernetes $$version" && scripts/install-kubernetes.sh "$(TOOLS)/versions/$$version" $$version && \
	  TENON_BIN_DIR="$(CURDIR)/$(TOOLS)/versions/$$version/bin" \
	    cargo test $(WITHOUT_AWS) --test cluster $$tests -- --test-threads=$(TEST_THREADS) || exit; \
	done

test-slow: test-tools ## The long scenarios, with their figures
	cargo test $(EVERYTHING) --no-fail-fast -- --ignored --nocapture --test-threads=1 slow::

test-page: ## The report's page in Chromium, which it installs as root if that is missing
	command -v chromium || { apt-get update && apt-get install --yes --no-install-recommends chromium; }
	cargo test $(WITHOUT_AWS) --test cli page:: -- --ignored --nocapture

test-upstream: tools $(TOOLS)/moto/installed ## Karpenter's examples, CRDs and reference, from the checkout in TENON_KARPENTER
	cargo test $(EVERYTHING) --test cluster -- --ignored --nocapture --test-threads=1 aws::upstream::

test-node: tools ## A real kubelet and containerd judge the simulator; needs root
	scripts/install-node-tools.sh "$(TOOLS)"
	cargo test $(EVERYTHING) --test node -- --test-threads=1 --skip image::

test-machines: tools guest-image ## QEMU guests boot the user data, with gVisor; needs root
	cargo test $(WITHOUT_AWS) --test machines -- --nocapture --test-threads=1 --skip outside::

test-outside: tools guest-image ## Sysbox in a guest, and nodeadm, from the paths in TENON_SYSBOX and TENON_NODEADM
	cargo test $(WITHOUT_AWS) --test machines outside:: -- --test-threads=1

test-image: image test-tools ## The chart runs that image on a real kubelet; needs root
	scripts/install-node-tools.sh "$(TOOLS)"
	TENON_IMAGE="$(IMAGE)" cargo test $(EVERYTHING) --test node image::

test-differential: tools ## The scheduler judges 2,000 random cases; about 10 minutes
	TENON_CASES=$${TENON_CASES:-2000} cargo test $(WITHOUT_AWS) --test cluster differential -- --nocapture

soak: tools $(TOOLS)/moto/installed ## Churn through the AWS provider under 200 faults; about 10 minutes
	cargo test $(EVERYTHING) --test cluster -- --ignored --nocapture aws::soak

fuzz: ## Seeded mutations of valid input, through every parser; about 3 minutes
	TENON_CASES=$${TENON_CASES:-3000} cargo test $(EVERYTHING) --test fuzz -- --nocapture

bench: ## Planning time, price and memory
	cargo bench --locked --bench planner --bench consolidation --bench scale

clippy: ## Every target, with warnings denied, and the binary as the image has it
	$(WITH_CLIPPY) cargo build $(EVERYTHING) --tests --bench '*'
	@# Beside --tests, this pattern is ignored, and with it the suites that `cargo test` leaves out.
	$(WITH_CLIPPY) cargo build $(EVERYTHING) --test '*'
	$(WITH_CLIPPY) cargo test --locked --workspace --no-default-features --features aws --bin tenon --no-run

lint: lint-tools clippy
	cargo fmt --all --check
	$(TOOLS)/linters/bin/python scripts/check_imports.py
	$(TOOLS)/bin/shellcheck .ci/run scripts/*.sh tests/node/*.sh providers/ec2/host/*.sh
	$(TOOLS)/bin/actionlint -shellcheck $(TOOLS)/bin/shellcheck .github/workflows/*.yaml
	$(TOOLS)/linters/bin/ruff check scripts tests providers
	$(TOOLS)/linters/bin/ruff format --check scripts tests providers
	$(TOOLS)/linters/bin/mypy --strict --cache-dir $(TOOLS)/mypy-cache scripts providers/ec2/host
	$(TOOLS)/linters/bin/mypy --strict --cache-dir $(TOOLS)/mypy-cache --ignore-missing-imports tests/cluster/aws/front
	$(TOOLS)/linters/bin/mypy --strict --cache-dir $(TOOLS)/mypy-cache --ignore-missing-imports providers/sim/guest

generate: $(TEST_TOOLS) ## Rewrite the built-in catalog and the manifests in deploy
	$(TOOLS)/moto/bin/python scripts/generate_catalog.py > providers/ec2/data/catalog.csv
	cargo run --locked --quiet -- crds > deploy/crds.yaml
	PATH="$(CURDIR)/$(TOOLS)/bin:$$PATH" scripts/render-manifests.sh deploy

dist: ## An archive of the release binary, the chart and the manual, in target/dist
	cargo build --release $(EVERYTHING)
	scripts/dist.sh "$(TARGET)/release/tenon" "$(TARGET)/dist"

image: ## The controller as an OCI image archive, in target/dist
	cargo build --release --locked --no-default-features --features aws
	scripts/image.sh "$(TARGET)/release/tenon" "$(IMAGE)"

guest-image: $(GUEST)/default.img $(GUEST)/tenon-gvisor-sandbox.img ## The disks of `tenon sandbox up --machines qemu`; needs root

$(GUEST)/default.img: scripts/guest-root.sh scripts/pod-image.sh $(shell find providers/sim/guest -type f)
	scripts/install-guest-tools.sh "$(TOOLS)"
	scripts/guest-root.sh "$(TOOLS)/bin/kubelet" "$(GUEST)/root"
	scripts/guest-image.sh "$(GUEST)" default

$(GUEST)/gvisor.tar.bz2: scripts/gvisor-release.sh
	$< "$@"

$(GUEST)/tenon-gvisor-sandbox.img: $(GUEST)/default.img $(GUEST)/gvisor.tar.bz2 providers/ec2/host/gvisor.sh
	scripts/guest-image.sh "$(GUEST)" tenon-gvisor-sandbox gvisor "file://$(abspath $(GUEST))/gvisor.tar.bz2" \
	  "$$(sha256sum <"$(GUEST)/gvisor.tar.bz2" | cut -d' ' -f1)"

tools: $(TOOLS)/kubernetes-installed ## Install etcd, the Kubernetes servers and kubectl in .tools/bin

test-tools: tools $(TEST_TOOLS)

lint-tools: $(TOOLS)/linters/installed $(TOOLS)/bin/shellcheck $(TOOLS)/bin/actionlint

$(TOOLS)/kubernetes-installed: scripts/install-kubernetes.sh
	$< "$(TOOLS)"
	touch "$@"

$(TOOLS)/operator-tools-installed: scripts/install-operator-tools.sh
	$< "$(TOOLS)"
	touch "$@"

$(TOOLS)/bin/shellcheck:
	scripts/install-linter.sh "$(TOOLS)" shellcheck 0.11.0

$(TOOLS)/bin/actionlint:
	scripts/install-linter.sh "$(TOOLS)" actionlint 1.7.12

$(TOOLS)/moto/installed: scripts/requirements-test.txt
	scripts/install-python-tools.sh "$(@D)" $<
	touch "$@"

$(TOOLS)/linters/installed: scripts/requirements-lint.txt
	scripts/install-python-tools.sh "$(@D)" $<
	touch "$@"

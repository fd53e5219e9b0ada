MODULES := . ctrlkit cmd/kubectl-trafficshift plugins/argo plugins/kruise examples/operator examples/owned test
# REF is the release that api-check compares with.
REF ?= 4875c36
# The tags noistiod, noargo and noenvoy leave out istiod, Argo Rollouts, and Contour with Envoy Gateway, and their long builds.
E2E_TAGS ?= e2e

# SEQUENCES is how many soak draws for each Kubernetes provider. App Mesh gets a tenth.
SEQUENCES ?= 20000
FUZZTIME ?= 2m

# RACE=-race has the race detector watch the other modules too, which doubles their builds. It always watches the root module.
RACE ?=

FAULTS := TestEveryRequestFailsInTurn|TestRolloutSurvivesTheFailureOfEveryRequest

PLATFORM = $(shell go env GOOS)_$(shell go env GOARCH)

each = set -e; for module in $(MODULES); do (cd $$module && $(1)); done

.PHONY: release test soak cluster e2e bench lint vet generated consumer hosts api-check vuln fetch

test: fetch
	go test -race -short -timeout 60m ./...
# -short has left out these two, which the race detector would make take five minutes.
	go test -timeout 60m -run '$(FAULTS)' ./appmesh ./internal/testsupport/scenario
	set -e; for module in $(filter-out .,$(MODULES)); do (cd $$module && go test $(RACE) -timeout 60m $$(go list ./... | grep -v -e /test/argo -e /test/hosts)); done
# These run programs that they build, so Go's test cache would not notice a change.
	cd test && go test $(RACE) -timeout 60m -count 1 -parallel 4 ./argo ./hosts

soak:
	$(MAKE) test RACE=-race
	SEQUENCES=$(SEQUENCES) tools/soak-sequences.sh
	tools/check-gate.sh
	cd test && go test -count 1 -timeout 0 ./scenarios -every-scenario
	go test -count 1 -timeout 0 -race -run '$(FAULTS)' ./appmesh ./internal/testsupport/scenario
	go test -count 1 -timeout 0 -v ./internal/testsupport/scenario -run EveryRequestFailsInTurn -pairs
	go test -run '^$$' -fuzz FuzzRecord -fuzztime $(FUZZTIME) -fuzzminimizetime 2s ./internal/testsupport/scenario
	go test -run '^$$' -fuzz FuzzDecodeAndMigrate -fuzztime $(FUZZTIME) -fuzzminimizetime 2s ./internal/record
	go test -run '^$$' -fuzz FuzzTags -fuzztime $(FUZZTIME) -fuzzminimizetime 2s ./appmesh

# A first build of the control plane could outlast a test's timeout.
fetch:
	cd test && go run ./cmd/cluster -fetch

cluster:
	cd test && go run ./cmd/cluster

release:
	tools/release.sh

e2e:
	TARGET=$(PLATFORM) tools/release.sh
	cd test && TRAFFICSHIFT_ARGO_PLUGIN=$(CURDIR)/dist/trafficshift-argo_$(PLATFORM) go test -tags $(E2E_TAGS) -count 1 -timeout 60m -v ./e2e

bench: fetch
	cd test && go test -run '^$$' -bench . -benchtime 1x -timeout 30m ./operator
	cd test && go test -run '^$$' -bench . -benchtime 1x -timeout 30m ./bench

lint:
	$(call each,golangci-lint run --build-tags e2e ./...)

vet:
	$(call each,go vet -tags e2e ./...)

generated:
	tools/check-generated.sh

consumer:
	tools/check-consumer.sh
	TARGET=$(PLATFORM) tools/check-release.sh

hosts:
	tools/check-hosts.sh

api-check:
	tools/check-api.sh $(REF)

vuln:
	$(call each,go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./...)

# Needs Python 3.11 or later and make. Everything else goes into .tools/ and .venv/.
PYTHON ?= python3
UV := .tools/uv/bin/uv
BIN := .venv/bin
WEB ?= 127.0.0.1:8750
SMTP ?= 127.0.0.1:2587
export PATH := $(CURDIR)/.tools/programs/bin:$(PATH)

.PHONY: run demo test test-slow test-all lint proto proto-check proto-breaking clients clients-check soak bench fuzz lock

run: .venv/.sidecar
	@test -f .local/sendlatch.toml || $(BIN)/sendlatch init .local --save-tokens
	@$(BIN)/sendlatch serve --config .local/sendlatch.toml --web $(WEB) --smtp $(SMTP) --default-mail maildir:.local/mail

demo: .venv/.sidecar
	@$(BIN)/sendlatch demo

# Without cached bytecode, every process that a test starts would compile its imports again.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --dist loadfile

test: .venv/.test
	$(PYTEST) -n 4 -m 'not slow' $(ARGS)

test-slow: .venv/.dev
	$(PYTEST) -n 2 -m slow $(ARGS)

test-all: .venv/.dev
	$(PYTEST) -n 2 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/.dev
	$(BIN)/python -m tests.faults.soak $(ARGS)

fuzz: .venv/.dev
	$(BIN)/python -m tests.fuzz html $(ARGS)
	$(BIN)/python -m tests.fuzz eml $(ARGS)
	$(BIN)/python -m tests.fuzz smtp $(ARGS)

bench: .venv/.dev
	@$(BIN)/python -m tests.bench $(ARGS)

# An old generator on purpose: its code loads on every protobuf from 4.25 on.
PROTOC := $(UV) run -q --no-project --isolated --python 3.11 \
	--with grpcio-tools==1.62.3 --with mypy-protobuf==3.6.0 --with 'setuptools<81' \
	python -W ignore -m grpc_tools.protoc -Iproto
OUT ?= .

proto: $(UV)
	$(PROTOC) --python_out=$(OUT)/client --mypy_out=quiet:$(OUT)/client proto/sendlatch/v1/*.proto
	$(PROTOC) -Isidecar --python_out=$(OUT)/sidecar --mypy_out=quiet:$(OUT)/sidecar sidecar/*/*/*.proto

proto-check: $(UV)
	@set -e; out=$$(mktemp -d); trap 'rm -rf $$out' EXIT; mkdir $$out/client $$out/sidecar; \
	$(MAKE) -s proto OUT=$$out; \
	for file in $$(cd $$out && find . -type f); do cmp $$out/$$file $$file; done; \
	echo "Generated Python is fresh."

# Against an image of the release's protos, so it needs buf but no git history.
proto-breaking:
	buf build --config tests/release/buf.yaml --output - | \
		buf breaking - --config proto/buf.yaml --against tests/release/823ca77/protos.binpb

# The Go and TypeScript clients. These need Go, Node.js and buf.
TYPESCRIPT := client/typescript

clients: $(TYPESCRIPT)/node_modules/.package-lock.json
	cd client/go && GOBIN=$(CURDIR)/.tools/plugins go install tool
	cd proto && PATH="$(CURDIR)/.tools/plugins:$(CURDIR)/$(TYPESCRIPT)/node_modules/.bin:$$PATH" buf generate

clients-check: clients proto-breaking
	buf lint proto
	git diff --exit-code -- client/go/gen $(TYPESCRIPT)/src/gen
	test -z "$$(git ls-files --others client/go/gen $(TYPESCRIPT)/src/gen)"
	for module in client/go tests/bench/load; do (cd $$module && test -z "$$(gofmt -l .)" && go vet ./...) || exit 1; done
	cd $(TYPESCRIPT) && npm run -s lint

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --silent

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install -q uv

.venv/pyvenv.cfg: | $(UV)
	$(UV) venv -q --python $(PYTHON) .venv

INSTALL := $(UV) pip install -q --python .venv --constraint requirements.lock
COMPILE := $(BIN)/python -m compileall -q client/sendlatch sidecar

.venv/.sidecar: pyproject.toml requirements.lock | .venv/pyvenv.cfg $(UV)
	$(INSTALL) --compile-bytecode --editable '.[sidecar]'
	@$(COMPILE)
	@touch $@

.venv/.test: pyproject.toml requirements.lock | .venv/pyvenv.cfg $(UV)
	$(INSTALL) --compile-bytecode --editable '.[postgres,slack]' --group test
	@touch $@

.venv/.dev: pyproject.toml requirements.lock | .venv/pyvenv.cfg $(UV)
	$(INSTALL) --compile-bytecode --editable '.[postgres,slack,mcp,langgraph,openai-agents]' --group dev
	@$(COMPILE)
	@touch $@ .venv/.sidecar .venv/.test

lock: $(UV)
	$(UV) pip compile -q pyproject.toml --universal --python-version 3.11 --all-extras --group dev \
		--no-emit-package sendlatch --no-annotate --custom-compile-command 'make lock' -o requirements.lock

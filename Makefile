# Each target installs what it needs, given rustup and a C compiler.

WASM := wasm32-wasip2
ARCHITECTURES := x86_64 aarch64
ACCELMON := $(or $(CARGO_TARGET_DIR),target)/release/accelmon
GUESTS := $(addprefix --package ,$(notdir $(wildcard plugins/*/* tests/guests/*)))

.PHONY: build demo test test-all lint bench package test-packages wasm-target

build: wasm-target
	cargo build --release --locked --package accelmon

demo: build
	$(ACCELMON) serve --demo --plugins demo/plugins --state demo/state

test: wasm-target
	cargo test --workspace --locked

test-all: wasm-target
	scripts/install-test-tools
	scripts/install-browser-tools
	cargo test --workspace --locked --test external

lint: wasm-target
	rustup component add rustfmt clippy
	cargo fmt --all --check
	cargo clippy --workspace --locked --all-targets -- --deny warnings
	cargo clippy --workspace --locked --test external -- --deny warnings
	cargo clippy --locked --target $(WASM) --package accelmon-sdk $(GUESTS) -- --deny warnings
	scripts/install-test-tools
	scripts/install-browser-tools
	scripts/lint-languages
	scripts/lint-page

# make bench BENCH="--tree DIR"
bench: wasm-target
	cargo bench --locked --package accelmon --bench bench -- $(BENCH)

# make package ARCHITECTURES=x86_64
package: wasm-target
	scripts/package $(ARCHITECTURES)

test-packages: package
	scripts/test-packages $(ARCHITECTURES)

wasm-target:
	@test -d "$$(rustc --print sysroot)/lib/rustlib/$(WASM)" || rustup target add $(WASM)

name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        node: [20, 22, 24]
    # The labs are built from Debian 12's packages, and the real kubelet needs namespaces of its own.
    container:
      image: node:${{ matrix.node }}-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: bash .ci/run
        env:
          # The machine lab needs cgroup v1, which these runners do not have.
          WITHOUT_MACHINE_LAB: "1"

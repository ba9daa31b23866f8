name: CI

on:
  push: {branches: [main]}
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # The lab needs root and namespaces, and scripts/setup is tried on Debian 12.
    container:
      image: golang:1.26-bookworm
      options: --privileged --cgroupns host --volume /tmp
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0} # the upgrade test builds the last release
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/cache@v4
        with:
          path: /opt/shoal-tools
          key: tools-${{ hashFiles('scripts/**') }}
      - run: bash .ci/run
        env: {SHOAL_TOOLS: /opt/shoal-tools}

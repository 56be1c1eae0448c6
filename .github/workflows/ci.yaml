name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, make soak]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          # The tests run as root, whose caches this action cannot save.
          cache: false
      - name: Run ${{ matrix.command }}
        # Root lets the scripts install packages and make namespaces. The runner has Docker, so the lab would
        # otherwise be kind, which leaves out the tests of AWS and of releases.
        run: sudo env "PATH=$PATH" "NEBULA_CACHE=$RUNNER_TEMP/nebula" LAB_MODE=namespaced ${{ matrix.command }}
      - name: Collect the cluster's logs
        if: failure()
        run: |
          if sudo test -d "$RUNNER_TEMP/nebula/last-failure"; then
            sudo tar -czf cluster-logs.tar.gz -C "$RUNNER_TEMP/nebula" last-failure
          fi
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: cluster-logs-${{ strategy.job-index }}
          path: cluster-logs.tar.gz
          if-no-files-found: ignore
          retention-days: 7

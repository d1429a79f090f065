name: CI

on:
  push:
  pull_request:
  schedule:
    - cron: "0 3 * * 0"  # weekly
  workflow_dispatch:

jobs:
  checks:
    runs-on: ubuntu-24.04
    container: debian:12  # whose Mesa, Clang and PoCL the checks are written for
    timeout-minutes: 300
    steps:
      - run: apt-get update && apt-get install -y g++ git make python3-dev python3-venv
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - if: github.event_name == 'push' || github.event_name == 'pull_request'
        run: bash .ci/run
        timeout-minutes: 90
      - if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
        run: make test-all

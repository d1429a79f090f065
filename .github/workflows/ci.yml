name: CI

on: [push, pull_request]

jobs:
  checks:
    runs-on: ubuntu-24.04
    container: debian:12  # whose Mesa, Clang and PoCL the checks are written for
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install -y g++ git make python3-dev python3-venv
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run

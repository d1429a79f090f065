#!/usr/bin/env bash
# Makes each target in turn, and ends with the verdict and the time of each.
set -u
failed=0 summary=""
for stage in "$@"; do
    echo "== make $stage"
    start=$SECONDS verdict=passed
    "${MAKE:-make}" --no-print-directory "$stage" || { verdict=FAILED; failed=$((failed + 1)); }
    summary+=$(printf '\n%-16s %s in %d s' "$stage" "$verdict" $((SECONDS - start)))
done
printf '%s\nstages: %d passed, %d failed\n' "$summary" $(($# - failed)) "$failed"
[ "$failed" = 0 ]

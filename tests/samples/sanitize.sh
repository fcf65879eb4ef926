#!/bin/bash
# Runs the samples' tests on the GPU under compute-sanitizer, a case on each core, and prints what any of them reports.
#   bash tests/samples/sanitize.sh [TOOL...]
set -euo pipefail
tools=("$@")
[ $# -gt 0 ] || tools=(memcheck racecheck)
export TILEC_TEST_DEVICES=${TILEC_TEST_DEVICES:-gpu} program=${TILEC_SAMPLES_PROGRAM:-build/bin/test_samples}
cases=$("$program" --test-suite-exclude=code --count | grep -o '[0-9]*$' | tail -1) jobs=$(nproc)

run() {
  # Some cases fail a launch on purpose, in a process of their own.
  if report=$(compute-sanitizer --tool "$1" --error-exitcode 1 --target-processes application-only --report-api-errors no \
    "$program" --test-suite-exclude=code --first="$2" --last="$2" 2>&1); then
    echo "$1, case $2: clean"
  else
    printf '%s, case %s:\n%s\n' "$1" "$2" "$report"
    return 1
  fi
}
export -f run

status=0
for tool in "${tools[@]}"; do
  seq "$cases" | xargs -P "$jobs" -n 1 bash -c 'run "$@"' - "$tool" || status=1
done
exit $status

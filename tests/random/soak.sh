#!/bin/bash
# Runs random programs on every core, and prints each failure and how many agreed with the interpreter.
#   bash tests/random/soak.sh COUNT [FIRST_SEED [DEVICE...]]
# The devices take turns, so naming one twice doubles its share. A crash or a hang loses only its own few seeds.
set -euo pipefail
count=$1 first=${2:-0} devices=("${@:3}")
[ ${#devices[@]} -gt 0 ] || devices=(emulate:{sm_90,sm_80,sm_90,gfx942,sm_90,sm_120,sm_90,gfx90a,sm_90,gfx1100,sm_90,gfx1201,sm_90})
program=${TILEC_RANDOM_PROGRAM:-build/bin/test_random} share=50 log=$(mktemp)
trap 'rm "$log"' EXIT

run() {
  ulimit -t "$seconds"
  { last=$(set -o pipefail; TILEC_TEST_DEVICES=$2 TILEC_RANDOM_SEED=$3 TILEC_RANDOM_COUNT=$4 \
    "$1" --minimal --test-suite-exclude=code 2>&1 >&3 | grep '^at seed' | tail -1); } 3>&1 ||
    echo "FAILED with status $? on $2, among the seeds from $3; it ended $last"
}
export -f run
export seconds=${TILEC_RANDOM_SECONDS:-300}  # of processor time for a share, after which it counts as hung

for ((done = 0; done < count; done += share)); do
  echo "${devices[done / share % ${#devices[@]}]}" $((first + done)) $((count - done < share ? count - done : share))
done | xargs -P "$(nproc)" -L 1 bash -c 'printf "%s\n" "$(run "$@")"' - "$program" | tee "$log"
awk '/ agreed on / { agreed += $1 } /^FAILED/ { failed = 1 } END { print agreed + 0, "in all"; exit failed }' "$log"

#!/bin/sh
# Stands in for a GPU program: writes one of ten runs of examples/cuda that were recorded on an H100.
set -eu
run=$(( (PERFGATE_RUN + ${SKIP_RUNS:-0} - 1) % 10 + 1 ))
gzip -dc "$VARIANT.csv.gz" | awk -F, -v run="$run" 'NR == 1 || $1 == run' > "$PERFGATE_OUTPUT"

# Shared by the stand-ins for vendors' tools. A profiled program prints its launches, a line each:
# `NAME MICROSECONDS [KEY=VALUE]...`. The file `fault` names a failure to act out.
set -eu
tool=${0##*/}
printf '%s\n' "$*" >> "$HOME/$tool-calls.txt"
fault=$(cat "$HOME/fault" 2>/dev/null || true)

# Sets `name`, `us` and the launch's keys.
take() {
  blocks=48 cores=4 core=8 slowest='' mte2=7 vec=3 conflicts=0.01 hits=90 mhz=1800 device=0 registers=32 green=0
  name=$1 us=$2
  shift 2
  for pair; do eval "$pair"; done
}

refuse() {
  echo "$tool: unrecognised option '$1'" >&2
  exit 2
}

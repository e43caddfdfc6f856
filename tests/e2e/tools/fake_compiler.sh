#!/bin/sh
# Stands in for a vendor's compiler: fake_compiler.sh FOLDER INPUT OUTPUT LEVEL FLAG...
# The module's first word says how to behave. FOLDER/pids lists every process that this starts.
folder=$1 input=$2 output=$3
shift 3
read -r behaviour _ <"$input"
echo "$PWD" >>"$folder/runs"
echo $$ >>"$folder/pids"

linger() {
  "$@" sleep 300 &
  echo $! >>"$folder/pids"
}

case $behaviour in
  hang) linger; touch "$folder/started"; wait ;;
  gated)
    touch "$folder/started"
    for _ in $(seq 6000); do [ -e "$folder/gate" ] && break; sleep 0.02; done ;;
  fork) linger; linger setsid ;;
  crash) echo "about to crash"; ulimit -c 0; kill -SEGV $$ ;;
  reject) printf half >"$output"; echo "error: no such op" >&2; exit 1 ;;
  idle) echo "nothing to do"; exit 0 ;;
  chatty) yes "chatter chatter chatter" | head -c 50000000; printf '\nnot UTF-8: \377\n' ;;
  hungry) head -c 1000000000 /dev/zero | tail -c 1000000000 | sleep 300 ;;
esac
echo "compiled it"
printf '%s\n' "$@" | cat - "$input" >"$output"

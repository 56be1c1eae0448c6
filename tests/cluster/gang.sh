# shellcheck shell=sh
# One member of the Job in gang.go.
trap 'exit 143' TERM
await() {
  until "$@"; do
    [ ! -e /tmp/crash ] || exit 3
    sleep 0.5
  done
}
greet() { answer=$(echo "$NEBULA_GANG_RANK" | nc -w 5 "$1" "$PET_MASTER_PORT" 2>/dev/null) && [ -n "$answer" ]; }

echo "index $JOB_COMPLETION_INDEX is rank $NEBULA_GANG_RANK of $NEBULA_GANG_SIZE, led by $MASTER_ADDR"
echo "torchrun: node $PET_NODE_RANK of $PET_NNODES, led by $PET_MASTER_ADDR"

# The answer goes first, because the last greeting lets this container exit.
# shellcheck disable=SC2016 # The variables are the inner shell's.
nc -ll -p "$MASTER_PORT" -e sh -c 'read -r rank; echo "$NEBULA_GANG_RANK"; touch "/tmp/from-$rank"' &

[ "$NEBULA_GANG_RANK" != 0 ] || await test -e /tmp/go
for peer in $(echo "$NEBULA_GANG_PEERS" | tr , ' '); do
  await greet "$peer"
  echo "$peer answered as rank $answer"
done
for rank in $(seq 0 "$((NEBULA_GANG_SIZE - 1))"); do
  await test -e "/tmp/from-$rank"
done
echo "greeted by all"

# Prints what a container's processes and sockets are doing, in sections. With an argument, its GPUs too.
export PATH="$PATH:/usr/bin:/bin:/usr/local/nvidia/bin" LC_ALL=C
cd /proc || exit
echo "== self"
echo $$
echo "== stat"
cat [0-9]*/stat 2>/dev/null
echo "== links"
ls -ln [0-9]*/exe [0-9]*/fd 2>/dev/null
echo "== hidden"
for process in [0-9]*; do
  [ -e "$process/exe" ] || while read -r key value _; do
    case $key$value in
      State:Z) break ;;
      Uid:*) echo "$value" ;;
    esac
  done <"$process/status"
done 2>/dev/null
echo "== tcp"
cat net/tcp || exit
cat net/tcp6 2>/dev/null
echo "== snmp"
cat net/snmp || exit
echo "== dev"
cat net/dev || exit
if [ $# != 0 ]; then
  echo "== gpu"
  nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader,nounits || exit
fi
echo "== end"

#!/usr/bin/env bash
# Run a command beside a one-machine SLURM. SLURM binds every address, so this must be started in
# a network namespace of its own; a process namespace then ends the daemons along with it.
set -euo pipefail
ip link set lo up
ip addr add 127.0.0.2/8 dev lo  # Without a second address, the resolver returns none.
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
chmod 755 "$dir"
mkdir "$dir/state" "$dir/spool"
export SLURM_CONF=$dir/slurm.conf
cat > "$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$dir/munge.sock
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/ctld.pid
SlurmdPidFile=$dir/d.pid
NodeName=localhost CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES
END
mungekey --keyfile "$dir/key"
munged --foreground --force --key-file "$dir/key" --socket "$dir/munge.sock" \
    --pid-file "$dir/munge.pid" --seed-file "$dir/seed" 2>/dev/null &
until [ -S "$dir/munge.sock" ]; do sleep 0.1; done
slurmctld -D -c >/dev/null 2>&1 &
slurmd -D -N localhost >/dev/null 2>&1 &
until [ "$(sinfo --noheader --format %t)" = idle ]; do sleep 0.2; done
"$@"

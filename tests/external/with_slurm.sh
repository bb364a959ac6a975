#!/usr/bin/env bash
# Runs a command beside a one-node Slurm. Both get a network that holds the loopback alone, and
# the daemons end with the command. It needs root, for the namespaces and for slurmd.
set -euo pipefail
if [ -z "${SLURM_PLACE:-}" ]; then
    SLURM_PLACE=$(mktemp -d)
    trap 'rm -rf "$SLURM_PLACE"' EXIT
    SLURM_PLACE=$SLURM_PLACE unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
    exit
fi

ip link set lo up
ip address add 127.0.0.2/8 dev lo # With 127.0.0.1 alone, getaddrinfo finds no IPv4 for Slurm.
hostname localhost
export OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_btl=self # One rank needs no network.
export SLURM_CONF=$SLURM_PLACE/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
MpiDefault=none
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
KillWait=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
JobRequeue=0
AuthInfo=cred_expire=5
StateSaveLocation=$SLURM_PLACE
SlurmdSpoolDir=$SLURM_PLACE/spool
SlurmctldPidFile=$SLURM_PLACE/slurmctld.pid
SlurmdPidFile=$SLURM_PLACE/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8
PartitionName=short Nodes=localhost Default=YES MaxTime=180 State=UP
PartitionName=scavenge Nodes=localhost Hidden=YES GraceTime=2 State=UP
PartitionName=cancelled Nodes=localhost PreemptMode=CANCEL State=UP
PartitionName=urgent Nodes=localhost PriorityTier=9 PreemptMode=OFF State=UP
END
/usr/sbin/slurmctld -D >"$SLURM_PLACE/slurmctld.log" 2>&1 &
/usr/sbin/slurmd -D >"$SLURM_PLACE/slurmd.log" 2>&1 &
for _ in $(seq 15); do
    if [ "$(timeout 1 sinfo --noheader --format=%T 2>/dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 1
done
tail "$SLURM_PLACE"/*.log
exit 1

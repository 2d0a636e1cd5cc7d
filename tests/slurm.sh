#!/usr/bin/env bash
# Runs a command beside a Slurm cluster of its own: two nodes with four made-up GPUs each, and a
# partition whose jobs preempt all others. Its network is only loopback, and all of it ends with the command.
# Usage: slurm.sh COMMAND..., as root on Linux, with Debian's slurmctld, slurmd, slurm-client and munge.
set -euo pipefail
if [ $$ != 1 ]; then
    exec unshare --net --uts --pid --mount-proc --kill-child bash "$0" "$@"
fi

mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/munge /run/slurm/state
cd /run/slurm
hostname localhost
echo "127.0.0.1 localhost node1 node2" > hosts
mount --bind hosts /etc/hosts
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, Slurm's look-ups find no IPv4 address
for gpu in 0 1 2 3; do mknod gpu$gpu c 1 3; done

echo "Name=gpu File=/run/slurm/gpu[0-3]" > gres.conf
cat > slurm.conf <<END
ClusterName=regulax
SlurmctldHost=localhost
SlurmUser=root
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool-%n
SlurmdPidFile=/run/slurm/%n.pid
SlurmdLogFile=/run/slurm/%n.log
SlurmctldPidFile=/run/slurm/controller.pid
SlurmctldLogFile=/run/slurm/controller.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=node[1-2] NodeHostname=localhost Port=[17001-17002] CPUs=4 RealMemory=64000 Gres=gpu:4
PartitionName=gpu Nodes=ALL PriorityTier=1 Default=YES GraceTime=0
PartitionName=urgent Nodes=ALL PriorityTier=2
END
export SLURM_CONF=/run/slurm/slurm.conf REGULAX_TEST_SLURM=own

mungekey --keyfile /run/munge/key
munged --key-file /run/munge/key --log-file munge.log --seed-file munge.seed
slurmctld
slurmd -N node1
slurmd -N node2
until [ "$(sinfo --noheader --partition gpu --format '%D %t')" = "2 idle" ]; do
    [ $SECONDS -lt 60 ] || { tail ./*.log >&2; exit 1; }
    sleep 0.3
done
cd "$OLDPWD"
"$@"

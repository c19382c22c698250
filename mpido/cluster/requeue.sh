# run_or_requeue NOTE COMMAND...: run mpido, and queue this job again if it stops at a checkpoint.
# NOTE is the file that such a stop leaves; a launcher's exit status is less reliable.
run_or_requeue() {
    local note=$1 launcher end status woken=true cancelled=false
    shift
    rm -f -- "$note"
    if [ -z "${SLURM_JOB_END_TIME:-}" ]; then  # SLURM sets it from 23.02 on
        end=$(SLURM_TIME_FORMAT=%s squeue --noheader --format=%e --jobs="$SLURM_JOB_ID" 2>/dev/null) || true
        [[ ! $end =~ ^[0-9]+$ ]] || export SLURM_JOB_END_TIME=$end
    fi
    if [[ ${SLURM_MEM_PER_CPU:+1}${SLURM_MEM_PER_NODE:+1}${SLURM_MEM_PER_GPU:+1} == 11* ]]; then
        unset "${!SLURM_MEM_PER_@}"  # one is from the job that submitted this, and srun refuses two
    fi
    "$@" &
    launcher=$!
    trap 'woken=true; kill -USR1 "$launcher"' USR1
    trap 'woken=true; cancelled=true' TERM
    while $woken; do
        woken=false status=0
        wait "$launcher" || status=$?
    done
    if [ ! -e "$note" ]; then
        return "$status"
    elif $cancelled || [ "${SLURM_RESTART_COUNT:-0}" -ge 100 ]; then
        return 75
    fi
    scontrol requeue "$SLURM_JOB_ID" || return 75  # only now, when every rank has left MPI
}

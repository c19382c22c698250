# run_or_requeue NOTE COMMAND...: run mpido, and queue this job again if it stops at a checkpoint.
# NOTE is the file that such a stop leaves; a launcher's exit status is less reliable.
run_or_requeue() {
    local note=$1 launcher status woken=true cancelled=false
    shift
    rm -f -- "$note"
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

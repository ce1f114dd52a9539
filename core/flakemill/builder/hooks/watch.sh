# shellcheck shell=bash
# Notes the failures that `set -e` lets pass, for builder/lost_failures.py to judge. Bash reads this file
# through BASH_ENV, so it serves the commands and the scripts that they start, but not the toolchain's own.
[[ -n ${FLAKEMILL_WATCH-} && $0 != /nix/store/* ]] || return 0

_fm_command="" _fm_file="" _fm_before=0 _fm_depth=0 _fm_count=0 _fm_counted=0 _fm_strict="" _fm_tolerant=""
_fm_shell=$BASHPID _fm_lineage=$BASHPID _fm_last_job="" _fm_outer=""
declare -A _fm_jobs=()
[[ -z ${BASH_EXECUTION_STRING-} ]] || printf %s "$BASH_EXECUTION_STRING" >"$FLAKEMILL_WATCH/$$.script"

# Arguments: the kind of event, an exit status, and the command. A file each, as jobs run side by side.
_fm_note() {
  local raised="" note=$FLAKEMILL_WATCH/$_fm_shell.raised
  if [[ -s $note && ($1 != error || $BASH_SUBSHELL != 0) ]]; then
    IFS= read -r raised <"$note" || :
    : >|"$note"
  fi
  [[ -z $_fm_tolerant || $1 == job ]] || set -- tolerated "${@:2}"
  ((BASHPID == _fm_counted)) || _fm_counted=$BASHPID _fm_count=0
  _fm_count=$((_fm_count + 1))
  printf '%s\0' "$1" "$2" "$3" "${4-}" "$raised" "$_fm_strict" "$_fm_lineage" "$_fm_file" "$PWD" \
    >|"$FLAKEMILL_WATCH/$BASHPID-$_fm_count.event"
}

# Runs before each command, with the status of the one before, the command, its file and the shell's flags.
_fm_before_command() {
  local -
  set +x
  [[ ${FUNCNAME[1]-} != @(_fm_*|wait) && $2 != return*_fm_* ]] || return 0
  if ((BASHPID == _fm_shell)); then
    _fm_notice_job
    # A trap, and the start of a function, give the last command again, or the one around this subshell.
    [[ $2 != "$_fm_command" && $2 != "$_fm_outer" ]] || return 0
  fi
  # A new subshell or function may still see the status of an earlier command.
  if (($1 && (!_fm_before || BASHPID == _fm_shell && ${#FUNCNAME[@]} == _fm_depth))) ||
    [[ -s $FLAKEMILL_WATCH/$_fm_shell.raised ]]; then
    _fm_note passed "$1" "$_fm_command" "$2"
  fi
  if ((BASHPID != _fm_shell)); then
    _fm_shell=$BASHPID _fm_lineage+=" $BASHPID" _fm_jobs=() _fm_last_job=${!-} _fm_outer=$_fm_command
    trap '_fm_at_exit $?' EXIT
  fi
  ((BASH_SUBSHELL)) || _fm_strict=${4//[!e]/}
  case $2 in
    "set +e"* | "set +o errexit") _fm_tolerant=1 ;;
    "set -e"* | "set -o errexit") _fm_tolerant="" ;;
    exit | "exit "*) ((BASH_SUBSHELL)) || _fm_after_commands ;;
  esac
  _fm_before=$1 _fm_command=$2 _fm_file=${3:-$FLAKEMILL_WATCH/$$.script} _fm_depth=${#FUNCNAME[@]}
}

_fm_notice_job() {
  [[ ${!-} != "$_fm_last_job" ]] || return 0
  _fm_last_job=$!
  # A process substitution sets $! too. `disown -h` is a harmless way to ask, while a job still runs.
  if disown -h $! 2>/dev/null || ! { kill -0 $! 2>/dev/null || [[ -e $FLAKEMILL_WATCH/$!-1.event ]]; }; then
    _fm_jobs[$!]=$_fm_command
  fi
}

# Arguments: the kind of event to note if the job has failed, and its id.
_fm_reap() {
  local status=0 command=${_fm_jobs[$2]}
  builtin wait "$2" || status=$?
  unset "_fm_jobs[$2]"
  # Only the script itself sends HUP, INT, PIPE or TERM.
  [[ $status != @(0|129|130|141|143) ]] || return 0
  _fm_note "$1" "$status" "$command" "$2"
  return "$status"
}

# Without an id, Bash's own `wait` succeeds whatever became of the jobs.
wait() {
  local _fm_job _fm_ended="" _fm_status=0
  if (($# == 0)); then
    [[ $_fm_strict ]] && _fm_ended=joined || _fm_ended=job
    for _fm_job in "${!_fm_jobs[@]}"; do _fm_reap "$_fm_ended" "$_fm_job" || _fm_status=$?; done
    builtin wait
    return "$_fm_status"
  fi
  builtin wait -p _fm_ended "$@" || _fm_status=$?
  [[ -n ${_fm_ended-} ]] || return "$_fm_status"
  ((_fm_status == 0)) || _fm_note awaited "$_fm_status" "${_fm_jobs[$_fm_ended]-}" "$_fm_ended"
  unset "_fm_jobs[$_fm_ended]"
  return "$_fm_status"
}

_fm_at_exit() {
  local job deadline=$((SECONDS + FLAKEMILL_GRACE_SECONDS))
  (($1 == 0)) || _fm_note ended "$1" "$_fm_command"
  _fm_notice_job
  for job in "${!_fm_jobs[@]}"; do
    # The builder inherits a job that is left, and its status with it.
    while ((!$1 && !BASH_SUBSHELL && SECONDS < deadline)) && kill -0 "$job" 2>/dev/null; do sleep 0.01; done
    kill -0 "$job" 2>/dev/null || _fm_reap job "$job" || :
  done
}

# The jobs are looked at after any EXIT trap of the script's own, which may be what ends them.
_fm_after_commands() {
  trap -p EXIT >|"$FLAKEMILL_WATCH/trap"
  eval "set -- $(<"$FLAKEMILL_WATCH/trap")"
  # shellcheck disable=SC2064
  trap "${3-}"$'\n_fm_at_exit $?' EXIT
}

# Not before it is needed: under an EXIT trap, a job can miss a `kill` that comes just as it starts.
[[ $0 == "$FLAKEMILL_WATCH/runner" ]] || trap '_fm_at_exit $?' EXIT
trap '_fm_note error $? "$BASH_COMMAND" "$_"' ERR
set -o errtrace -o functrace
# The last argument keeps $_ as it was.
trap '_fm_before_command $? "$BASH_COMMAND" "${BASH_SOURCE[0]-}" "$-" "$_"' DEBUG

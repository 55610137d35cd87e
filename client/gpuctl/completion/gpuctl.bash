# bash completion for gpuctl, which knows its own commands and asks the daemon for the ops.

_gpuctl() {
    # Split at blanks only: bash also breaks words at = and :, and starts one at @.
    local line=${COMP_LINE:0:COMP_POINT} words
    read -r -a words <<<"$line"
    [[ $line == *[[:blank:]] ]] && words+=("")
    local word=${words[-1]}
    [[ $word == --*=* ]] && words[-1]=${word%%=*} && words+=("${word#*=}")

    mapfile -t COMPREPLY < <("${1/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)
    if [[ ${COMPREPLY[0]-} == /files ]]; then
        COMPREPLY=()
        compopt -o default 2>/dev/null
    fi
    return 0
}

complete -F _gpuctl gpuctl

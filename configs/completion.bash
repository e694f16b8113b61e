# shellcheck shell=bash
# Completes brume's commands, presets, keys and choices, in bash and zsh.
if [[ -n ${ZSH_VERSION:-} ]]; then autoload -U +X bashcompinit && bashcompinit; fi

_brume() {
  # shellcheck disable=SC2207 # the words have no spaces, and zsh has no mapfile
  COMPREPLY=($(COMP_LINE=${COMP_LINE:0:COMP_POINT} brume --complete))
  if [[ ${COMPREPLY[*]} == *= && -z ${ZSH_VERSION:-} ]]; then compopt -o nospace; fi
}
complete -o default -F _brume brume

# shellcheck shell=bash
# Completes brume's commands, presets, keys and choices, in bash and zsh.
# shellcheck disable=SC2154,SC2207 # zsh sets `words`; those found have no spaces, and zsh has no mapfile
if [[ -n ${ZSH_VERSION:-} ]]; then
  _brume() {
    local found=($(COMP_LINE="${words[*]:0:$CURRENT}" brume --complete))
    compset -P 1 '*='
    if [[ ${found[*]} == *= ]]; then compadd -S '' -a found; else compadd -a found; fi || _files
  }
  command -v compdef >/dev/null || { autoload -U compinit && compinit; }
  compdef _brume brume
else
  _brume() {
    COMPREPLY=($(COMP_LINE=${COMP_LINE:0:COMP_POINT} brume --complete))
    if [[ ${COMPREPLY[*]} == *= ]]; then compopt -o nospace; fi
  }
  complete -o default -F _brume brume
fi

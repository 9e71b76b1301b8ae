# shellcheck shell=bash
# Completion for GPU Booster's commands, which answer from their own grammar.
_booster() {
	local word
	COMPREPLY=()
	while read -r word; do
		COMPREPLY+=("${word#*=}") # Bash starts a new word after "=".
	done < <("${1/#\~\//$HOME/}" __complete "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
}
complete -o default -F _booster booster booster-analyze booster-exporter booster-launch booster-loadtest

# shellcheck shell=bash
# Completes lockstep's three programs from their own --help, so it never lags behind them.

# Offers the lines of standard input. compgen -W would expand them, and a job's name is a tenant's.
_lockstep_offer() {
	local word

	while IFS= read -r word; do
		[[ $word != "$1"* || ! $word =~ ^[[:alnum:]._/@+-]+$ ]] || COMPREPLY+=("$word")
	done
}

_lockstep_jobs() {
	local i source=()

	for ((i = 2; i < COMP_CWORD - 1; i++)); do
		[[ ${COMP_WORDS[i]} != --data && ${COMP_WORDS[i]} != --collector ]] ||
			source=("${COMP_WORDS[@]:i:2}")
	done
	timeout 2 "${COMP_WORDS[0]}" jobs "${source[@]}" 2>/dev/null | awk 'NR > 1 && !NF { exit }
		NR > 1 { print $1 }'
}

_lockstep() {
	local word=$2 previous=$3 command=("${COMP_WORDS[0]}") help value

	COMPREPLY=()
	[[ " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]] || return 0
	if [[ ${command[0]} != *-agent && ${command[0]} != *-collector ]]; then
		if ((COMP_CWORD == 1)); then
			_lockstep_offer "$word" < <("${command[@]}" --help | awk '/^  [a-z]/ { print $1 }')
			return
		fi
		command+=("${COMP_WORDS[1]}")
	fi
	help=$("${command[@]}" --help 2>/dev/null)
	value=$(awk -v option="$previous" 'option ~ /^-/ && /^  -/ {
		sub(/^  /, ""); sub(/  .*/, ""); n = $1 ~ /,$/ ? 2 : 1
		if ($n == option || $1 == option ",") print $(n + 1) }' <<<"$help")
	if [[ $word == -* ]]; then
		_lockstep_offer "$word" < <(sed -n 's/^  \(-., \)\?\(--[a-z-]*\).*/\2/p' <<<"$help")
	elif [[ $value == *"|"* ]]; then
		_lockstep_offer "$word" <<<"${value//|/$'\n'}"
	elif [[ $value == JOB || (-z $value && ${help%%$'\n'*} == *" ${COMP_WORDS[1]} JOB"*) ]]; then
		_lockstep_offer "$word" < <(_lockstep_jobs)
	fi
}

complete -o default -F _lockstep lockstep lockstep-agent lockstep-collector

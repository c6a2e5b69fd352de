# Bash completion for counterctl. Verbs, options and sets come from the program itself.
# shellcheck shell=bash

_counterctl_offer() {
	local candidate

	while IFS= read -r candidate; do
		if [[ $candidate == "$1"* ]]; then
			COMPREPLY+=("$candidate")
		fi
	done
}

_counterctl() {
	local program=${COMP_WORDS[0]} current=${COMP_WORDS[COMP_CWORD]}
	local i word verb='' option='' arguments=0 socket=()

	COMPREPLY=()
	for ((i = 1; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		# Bash splits --socket=PATH into three words.
		[[ $word != = ]] || continue
		if [[ $option ]]; then
			[[ $option != --socket && $option != --file ]] || socket=("$option" "$word")
			option=
			continue
		fi
		case $word in
		--) arguments=1 verb=pause ;;
		--socket | --count | --interval | --since | --until | --step | --row | --rows | --plot | \
			--at | --file | --parts | --use | --sysfs | --unit | --process | --sort | --timeout | \
			--by | --cgroup | --container | --pod | --cpu | --event | --filter | --pid | --tid | \
			--around | --window | -[eCptGIxorDM]) option=$word ;;
		-[ni]) [[ $verb == stat ]] || option=$word ;;
		-*) ;;
		*) if [[ $verb ]]; then arguments=$((arguments + 1)); else verb=$word; fi ;;
		esac
	done
	[[ $current != = ]] || current=

	if [[ $option =~ ^(--socket|--file|--plot|--sysfs|-o)$ ]]; then
		compopt -o default 2>/dev/null
	elif [[ $option == --by ]]; then
		_counterctl_offer "$current" < <(printf '%s\n' total cpu core socket node cgroup \
			process thread)
	elif [[ $option == --unit ]]; then
		_counterctl_offer "$current" < <(timeout 2 systemctl list-units --plain --no-legend \
			--type=service,scope,slice 2>/dev/null | sed 's/ .*//')
	elif [[ $option ]]; then
		return 0
	elif [[ $verb == pause && ${COMP_WORDS[COMP_CWORD - 1]} == -- ]]; then
		_counterctl_offer "$current" < <(compgen -c -- "$current")
	elif [[ $verb == check && $current != -* ]] || [[ $verb == pause && $arguments != 0 ]] ||
		[[ $verb == save && $arguments == 0 && $current != -* ]]; then
		compopt -o default 2>/dev/null
	elif [[ $current == -* ]]; then
		_counterctl_offer "$current" < <("$program" ${verb:+"$verb"} --help 2>/dev/null |
			sed -nE 's/^ +(-[[:alnum:]], )?(--[a-z-]+).*/\2/p')
	elif [[ ! $verb || $verb == help ]]; then
		_counterctl_offer "$current" < <("$program" --help | sed -nE 's/^  ([a-z]+) .*/\1/p')
	elif [[ $verb =~ ^(list|read|watch|history|top|alerts|diff|enable|disable)$ && $arguments == 0 ]] ||
		[[ $verb == save ]]; then
		_counterctl_offer "$current" < <(timeout 2 "$program" "${socket[@]}" list --csv \
			2>/dev/null | sed '1d; s/,.*//')
	fi
	return 0
}

complete -F _counterctl counterctl

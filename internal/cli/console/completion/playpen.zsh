#compdef playpen playpen-serve playpen-runner playpen-reimage
# Completion for Playpen's programs in zsh. Where a program offers nothing, file names are.
_playpen() {
	local -a found
	found=(${(f)"$(${~words[1]} __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
	found=("${(@)${(@)found//:/\\:}/$'\t'/:}")
	if (($#found)); then
		_describe -V playpen found
	else
		_files
	fi
}
if [[ $funcstack[1] == _playpen ]]; then
	_playpen "$@"
else
	compdef _playpen playpen playpen-serve playpen-runner playpen-reimage
fi

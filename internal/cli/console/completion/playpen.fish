# Completion for Playpen's programs in fish. Where a program offers nothing, file names are.
function __playpen_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    set -e words[1]
    set -g __playpen_found ($program __complete $words "$current" 2>/dev/null)
    set -q __playpen_found[1]
end
for program in playpen playpen-serve playpen-runner playpen-reimage
    complete -c $program -e
    complete -c $program -n __playpen_complete -f -k -a '$__playpen_found'
end

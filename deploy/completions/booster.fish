# Completion for GPU Booster's commands, which answer from their own grammar.
function __booster_complete
    set -l words (commandline -opc)
    $words[1] __complete "$words "(commandline -ct | string collect --allow-empty) 2>/dev/null
end

for name in booster booster-analyze booster-exporter booster-launch booster-loadtest
    complete --command $name --erase
    complete --command $name --condition '__booster_complete | string length --quiet' --no-files --arguments '(__booster_complete)'
end

#!/usr/bin/env bash
# Starts a turn over HTTP, prints it as it comes, and puts each ask to you. It needs curl and jq.
#
#   segue serve &
#   SEGUE_TOKEN=$(segue devices add script) examples/turn.sh AGENT PROMPT
# shellcheck disable=SC2016 # Those are jq's variables.
set -euo pipefail
url=${SEGUE_URL:-http://127.0.0.1:7348}

# Call it in a subshell. The token goes by a pipe, since other users can read a command's arguments.
api() { exec curl -sSN --fail-with-body -H @<(echo "Authorization: Bearer $SEGUE_TOKEN") "$url/api/$1" "${@:2}"; }

# Sends the command that jq makes of the arguments. Its id makes it safe to send again.
send() {
    local reply
    reply=$(jq -n --arg id "$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')" "$@" | api commands --json @-) ||
        { jq -r .error.message <<<"$reply" >&2; return 1; }
    echo "$reply"
}

accepted=$(send --arg agent "$1" --arg text "$2" --arg cwd "$PWD" \
    '{$id, type: "prompt", $agent, $cwd, content: [{type: "text", $text}]}')
query=$(jq -r '"streams=\(.thread)&after=\(.after)&follow=true"' <<<"$accepted")

exec 3< <(api "events?$query")
trap 'kill $!' EXIT
while read -r -u 3 event; do
    case $(jq -r .type <<<"$event") in
    agent_message_chunk)
        # An agent's text must not drive the terminal.
        jq -j '.content.text // "" | gsub("[^\\n\\t\\P{Cc}]"; "")' <<<"$event" ;;
    ask_opened)
        printf '\nAllow %s? [y/N] ' "$(jq '.ask | .command // .title' <<<"$event")" >&2
        if read -r typed && [ "$typed" = y ]; then answer=approve; else answer=deny; fi
        # It may have been answered elsewhere by now.
        send --arg ask "$(jq -r .ask.id <<<"$event")" --arg answer "$answer" '{$id, type: "answer", $ask, $answer}' >/dev/null || true ;;
    turn_ended)
        jq -r '"\n\(.outcome)"' <<<"$event" >&2
        jq -e '.outcome == "done"' <<<"$event" >/dev/null
        exit ;;
    esac
done
echo "The stream ended before the turn did. Ask again, with the last event's seq as \`after\`." >&2
exit 1

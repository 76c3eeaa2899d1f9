#!/bin/sh
# A whole worker in curl and awk. It needs GRASPD_URL and GRASPD_TOKEN. Start as many as you like.
set -eu

post() {
    # The token goes in on standard input, where other users' ps cannot see it.
    reply=$(printf 'Authorization: Bearer %s' "$GRASPD_TOKEN" |
        curl --silent --show-error --fail-with-body --header @- --data "$2" "$GRASPD_URL/v1/studies$1") ||
        { echo "$reply" >&2; exit 1; }
}

# Enough for the numbers and plain words in one trial. For any other JSON, use jq.
field() {
    printf '%s\n' "$reply" | sed -n "s/.*\"$1\":\"\{0,1\}\([^,\"}]*\).*/\1/p"
}

# Put your own program here. It prints the value, or exits with an error.
evaluate() {
    LC_ALL=C awk -v x="$1" -v y="$2" 'BEGIN { printf "%.17g", (x - 1) ^ 2 + (y + 2) ^ 2 }'
}

post "" '{"name": "shell", "max_trials": 30, "space": {
    "x": {"type": "float", "low": -5, "high": 5},
    "y": {"type": "float", "low": -5, "high": 5}}}'

while :; do
    post /shell/ask '{"wait_seconds": 30}'
    case $(field status) in
    done) break ;;
    wait) continue ;;
    esac
    number=$(field number)
    if value=$(evaluate "$(field x)" "$(field y)"); then
        post "/shell/trials/$number/tell" "{\"value\": $value}"
    else
        post "/shell/trials/$number/tell" "{\"error\": \"exit status $?\"}"
    fi
    echo "trial $number: ${value:-failed}"
done

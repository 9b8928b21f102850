#!/usr/bin/env bash
# The library as its users get it: its symbols, its manual and its example.
set -euo pipefail
header=$1 manual=$2 shared=$3 static=$4 example_shared=$5 example_static=$6

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
	echo "$*" >&2
	exit 1
}

# AddressSanitizer adds a symbol for each exported variable.
exported() {
	nm --defined-only --extern-only "$@" |
		awk 'NF == 3 && $2 != "A" && $3 !~ /^__odr_asan/ { sub(/@.*/, "", $3); print $3 }' |
		sort
}

exported --dynamic "$shared" >"$scratch/shared"
exported "$static" >"$scratch/static"
diff "$scratch/shared" "$scratch/static" || fail "the two libraries export different symbols"
if grep -v '^lsm_' "$scratch/shared"; then
	fail "these symbols are exported without the prefix lsm_"
fi

grep -o 'lsm_[a-z0-9_]*(' "$header" | tr -d '(' | sort -u >"$scratch/declared"
while read -r function; do
	grep -qx "$function" "$scratch/shared" || fail "$function is declared but not exported"
	grep -qw "$function" "$manual" || fail "$function is not in the manual"
done <"$scratch/declared"

diff <("$example_shared" "$scratch/store" && "$example_static" "$scratch/store") - <<'END'
before: ada=100 bob=100
after: ada=70 bob=130
before: ada=70 bob=130
after: ada=40 bob=160
END

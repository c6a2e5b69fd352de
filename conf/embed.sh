#!/bin/sh
# embed.sh QUOTE.SED PRESET... writes each preset's name and text as a C initializer.
set -eu
quote=$1
shift
for preset; do
	printf '{ "%s",\n' "$(basename "$preset" .conf)"
	sed -f "$quote" "$preset"
	echo '},'
done

#!/bin/bash
# man.sh LOWDOWN PAGE NAME SECTION SUMMARY VERSION prints a page of the manual as a man page.
set -euo pipefail
lowdown=$1 page=$2 name=$3 section=$4 summary=$5 version=$6

# The edits: literals are bold and never hyphenated, examples are indented, and lists are tagged.
awk -v name="$name" -v summary="$summary" -f "$(dirname "$0")/man.awk" "$page" |
	"$lowdown" -s -Tman --out-no-smarty --parse-no-intraemph --parse-no-super \
		--parse-no-autolink --nroff-no-groff \
		-Mtitle="${name^^}" -Msection="$section" -Msource="counterd $version" |
	sed -zE -e 's/\n\.TH [^\n]*/\n.nr HY 0&\n.nh\n.ad l/' \
		-e 's/\\f(C|\(CR|\[CR\])/\\fB/g' \
		-e 's/\n\.nf\n\.ft CR\n/\n.RS 4\n.EX\n/g; s/\n\.ft\n\.fi\n/\n.EE\n.RE\n/g' \
		-e 's/\n\.[LP]P\n([^\n]*)\n\.if n \\\n[^\n]*\n\.if t \\\n[^\n]*\n\.IP [^\n]*/\n.TP\n\1/g'

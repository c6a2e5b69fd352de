# Reshapes a page of the manual for lowdown's man output: it adds NAME, lifts the headings, turns
# links to other pages into references, and turns tables into lists, which fit any terminal.

BEGIN {
	pages["counterd.md"] = "counterd(8)"
	pages["counterctl.md"] = "counterctl(1)"
	pages["config.md"] = "counterd.conf(5)"
}

function unlink(text,    done, link, label, target) {
	while (match(text, /\[[^]]+\]\([^):]+\)/)) {
		link = substr(text, RSTART + 1, RLENGTH - 2)
		done = done substr(text, 1, RSTART - 1)
		text = substr(text, RSTART + RLENGTH)
		label = substr(link, 1, index(link, "](") - 1)
		target = substr(link, index(link, "](") + 2)
		sub(/#.*/, "", target)
		if (target == "")
			done = done label
		else {
			target = target in pages ? pages[target] : "/usr/share/doc/counterd/docs/" target
			done = done (label ~ /\.md`?$/ ? target : label " (see " target ")")
		}
	}
	return done text
}

function split_row(row, cells,    n, i) {
	gsub(/\\\|/, "\001", row)
	gsub(/^\| *| *\| *$/, "", row)
	n = split(row, cells, / *\| */)
	for (i = 1; i <= n; i++)
		gsub("\001", "|", cells[i])
	return n
}

function print_row(row,    cells, n, i, text) {
	n = split_row(row, cells)
	for (i = 2; i <= n; i++)
		if (cells[i] != "")
			text = text (text == "" ? "" : "  \n    ") (columns > 2 && heads[i] != "Meaning" ? heads[i] ": " : "") cells[i]
	print cells[1] "\n: " text "\n"
}

/^ *```/ { fenced = !fenced }
fenced { print; next }

/^# / { print "# NAME\n\n" name " - " summary "\n\n# DESCRIPTION"; next }
/^## / { print "# " toupper(substr($0, 4)); next }
/^###/ { print substr($0, 2); next }

!/^\|/ { columns = 0; print unlink($0); next }
!columns { columns = split_row($0, heads); next }
!/^[-|: ]+$/ { print_row(unlink($0)) }

END {
	print "\n# SEE ALSO\n"
	split("counterctl.md config.md counterd.md", order)
	for (i = 1; i <= 3; i++)
		if (index(pages[order[i]], name "(") != 1)
			print pages[order[i]] ","
	print "perf_event_open(2)"
}

#include <sys/stat.h>

#include "check/findings.h"
#include "config/ini.h"
#include "verbs.h"

static const struct syntax syntax = {
	.usage = "[FILE]",
	.help = "Validate the system's config, or FILE alone; - is standard input. Then open each\n"
	        "set for a moment, as the daemon would, and show the fds and memory that it takes\n"
	        "and what it cannot count. The exit status is 1 if the config has a mistake or a\n"
	        "set would fail. Run it with the daemon's privilege, usually as root.\n",
	.max_arguments = 1,
};

static int load_stream(FILE *stream, const char *name, struct findings *findings)
{
	AUTO(event_catalog) catalog = NULL;
	AUTO_FREE char *text = malloc(INI_SIZE_LIMIT + 1);
	size_t size;

	if (!text)
		return -ENOMEM;
	size = stream ? fread(text, 1, INI_SIZE_LIMIT + 1, stream) : 0;
	if (!stream || ferror(stream))
		return problem_list_add(&findings->problems, (struct origin){ name },
		                        "cannot read the file: %s", strerror(errno))
		               ?: -EINVAL;
	return event_catalog_new(NULL, &catalog)
	               ?: config_parse(name, text, size, catalog, &findings->config,
	                               &findings->problems);
}

static int load(const char *path, struct findings *findings)
{
	struct stat status;

	if (path && strcmp(path, "-") == 0)
		return load_stream(stdin, "<stdin>", findings);
	/* The daemon must never wait for a pipe, but this may. */
	if (path && stat(path, &status) == 0 && S_ISFIFO(status.st_mode)) {
		AUTO_FCLOSE FILE *stream = fopen(path, "re");

		return load_stream(stream, path, findings);
	}
	return config_load(path, -1, &findings->config, &findings->problems);
}

static int print_problems(const struct problem_list *problems)
{
	AUTO_CLEAR(buffer) text = { 0 };

	for (size_t i = 0; i < problems->count; i++) {
		problem_format(&problems->problems[i], &text);
		buffer_add_char(&text, '\n');
	}
	if (!buffer_string(&text))
		return -ENOMEM;
	output_flush();
	fputs(text.data, stderr);
	return 0;
}

int verb_check(struct options *options, int argc, char **argv)
{
	AUTO_CLEAR(findings) findings = { 0 };
	int r;

	options_next(options, &syntax, argc, argv);
	r = load(argv[optind], &findings);
	if (r == 0)
		r = findings_gather(&findings);
	else if (r == -EINVAL)
		r = 0;
	if (r == 0)
		r = findings_print(&findings, options->format)
		            ?: print_problems(&findings.problems);
	if (r < 0)
		return complain(EXIT_FAILURE, "cannot check the config: %s", strerror(-r));
	return findings.problems.count > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

#include "config/problem.h"

#include <stdarg.h>

#include "base/array.h"
#include "base/text.h"

PRINTF(3, 0)
static int add(struct problem_list *list, struct origin origin, const char *format,
               va_list arguments)
{
	AUTO_FREE char *file = NULL, *message = NULL;
	char text[1024] = "too many problems; the rest are not shown";

	if (list->count > PROBLEM_LIMIT)
		return 0;
	if (list->count < PROBLEM_LIMIT)
		vsnprintf(text, sizeof(text), format, arguments);
	else
		origin.line = 0;

	/* A message quotes its input, perhaps cut in mid-character, and goes into JSON. */
	file = text_dup_valid(origin.file ?: "");
	message = text_dup_valid(text);
	if (!file || !message || ARRAY_RESERVE(list->problems, list->capacity, list->count + 1) < 0)
		return -ENOMEM;
	list->problems[list->count++] = (struct problem){
		.file = TAKE_PTR(file),
		.line = origin.line,
		.message = TAKE_PTR(message),
	};
	return 0;
}

int problem_list_add(struct problem_list *list, struct origin origin, const char *format, ...)
{
	va_list arguments;
	int r;

	va_start(arguments, format);
	r = add(list, origin, format, arguments);
	va_end(arguments);
	return r;
}

void problem_list_clear(struct problem_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->problems[i].file);
		free(list->problems[i].message);
	}
	free(list->problems);
	*list = (struct problem_list){ 0 };
}

void problem_list_sort(struct problem_list *list)
{
	struct problem *problems = list->problems;

	for (size_t i = 1; i < list->count && i < PROBLEM_LIMIT; i++) {
		struct problem moved = problems[i];
		size_t place = i;

		for (; place > 0 && problems[place - 1].line > moved.line &&
		       strcmp(problems[place - 1].file, moved.file) == 0;
		     place--)
			problems[place] = problems[place - 1];
		problems[place] = moved;
	}
}

void problem_format(const struct problem *problem, struct buffer *out)
{
	if (problem->file[0]) {
		text_add_printable(out, problem->file);
		if (problem->line > 0)
			buffer_printf(out, ":%u", problem->line);
		buffer_add_string(out, ": ");
	}
	text_add_printable(out, problem->message);
}

void report_mistake(struct report *report, struct origin origin, const char *format, ...)
{
	va_list arguments;

	report->n_mistakes++;
	va_start(arguments, format);
	if (add(report->problems, origin, format, arguments) < 0)
		report->no_memory = true;
	va_end(arguments);
}

bool report_check(struct report *report, struct origin origin, int result,
                  const struct error *error)
{
	if (result == -ENOMEM)
		report->no_memory = true;
	else if (result < 0)
		report_mistake(report, origin, "%s", error->message);
	return result >= 0;
}

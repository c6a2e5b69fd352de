#include "config/ini.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/file.h"
#include "base/text.h"

#define SPACE " \t"
#define BYTE_ORDER_MARK 0xfeff

/* Gathers physical lines into one logical line. */
struct lexer {
	struct ini_file *file;
	struct report *report;
	/* Of the physical line in hand. */
	struct origin origin;
	struct buffer text;
	struct ini_joint *joints;
	size_t n_joints;
	size_t joints_capacity;
	bool broken;
	/* After a header that cannot be read, entries have nowhere to go. */
	bool lost;
};

static void lexer_clear(struct lexer *lexer)
{
	buffer_clear(&lexer->text);
	free(lexer->joints);
}

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

/* Text that was pasted from a web page, or joined from several files, has the unusual ones. */
static bool is_space(uint32_t code)
{
	return code == ' ' || code == '\t' || code == '\f' || code == 0xa0 || code == 0x200b ||
	       code == 0x202f || code == BYTE_ORDER_MARK;
}

size_t ini_skip(const char *start, const char *p)
{
	const char *end;

	/* An apostrophe within a word opens nothing. */
	if ((*p != '"' && *p != '\'') || (p > start && isalnum((unsigned char)p[-1])))
		return 1;
	end = strchr(p + 1, *p);
	return end ? (size_t)(end - p) + 1 : 1;
}

static void trim(const char **text, size_t *length)
{
	for (; *length > 0 && is_blank(**text); (*length)--)
		(*text)++;
	while (*length > 0 && is_blank((*text)[*length - 1]))
		(*length)--;
}

bool ini_unquote(const char **text, size_t *length)
{
	const char *start, *inner;

	trim(text, length);
	start = *text;
	if (*length < 2 || (*start != '"' && *start != '\'') || start[*length - 1] != *start)
		return false;
	/* In "a" / "b" the second quote closes; in "a if comm == "b"" it opens. */
	inner = memchr(start + 1, *start, *length - 2);
	if (inner &&
	    ((inner > start + 1 && !strchr(SPACE "=(", inner[-1])) || strchr(SPACE ",", inner[1])))
		return false;
	*text += 1;
	*length -= 2;
	trim(text, length);
	return true;
}

size_t ini_find_word(const char *text, const char *word)
{
	size_t length = strlen(word);
	const char *p;

	for (p = text; *p; p += ini_skip(text, p))
		if (p > text && is_blank(p[-1]) && strncasecmp(p, word, length) == 0 &&
		    (!p[length] || strchr(SPACE "(", p[length])))
			break;
	return (size_t)(p - text);
}

struct origin ini_origin_at(const struct ini_entry *entry, size_t offset)
{
	size_t low = 0, high = entry->n_joints;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (entry->joints[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? (struct origin){ entry->origin.file, entry->joints[low - 1].line }
	           : entry->origin;
}

static struct ini_section *add_section(struct lexer *lexer, struct origin origin)
{
	struct ini_file *file = lexer->file;

	if (ARRAY_RESERVE(file->sections, file->capacity, file->count + 1) < 0)
		return NULL;
	file->sections[file->count].origin = origin;
	return &file->sections[file->count++];
}

static int parse_header(struct lexer *lexer, const char *text, struct origin origin,
                        struct error *error)
{
	const char *end = strrchr(text, ']'), *kind = text + 1 + strspn(text + 1, SPACE);
	const char *name = kind + strcspn(kind, SPACE "]");
	struct ini_section *section;
	size_t length;

	if (!end)
		return error_set(error, -EINVAL, "the header lacks its \"]\"; write %.64s]", text);
	if (end[1])
		return error_set(error, -EINVAL,
		                 "\"%.64s\" follows the header; move it to a line of its own",
		                 end + 1 + strspn(end + 1, SPACE));
	section = add_section(lexer, origin);
	if (!section)
		return -ENOMEM;
	section->kind = strndup(kind, (size_t)(name - kind));
	length = (size_t)(end - name);
	ini_unquote(&name, &length);
	section->name = strndup(name, length);
	return section->kind && section->name ? 0 : -ENOMEM;
}

static int refuse_entry(const char *text, struct error *error)
{
	size_t key = strcspn(text, SPACE ":");

	if (text[key] && is_blank(text[key + (text[key] == ':')]) && !memchr(text, ',', key))
		return error_set(error, -EINVAL, "this line has no \"=\"; write %.*s = %.64s",
		                 key < 64 ? (int)key : 64, text,
		                 text + key + strspn(text + key, SPACE ":"));
	return error_set(error, -EINVAL,
	                 "expected KEY = VALUE, but found \"%.64s\"; to continue the line above, "
	                 "end it with a backslash",
	                 text);
}

static int parse_entry(struct lexer *lexer, const char *text, struct origin origin,
                       struct error *error)
{
	const char *equals = strchr(text, '='), *key = text, *value;
	struct ini_file *file = lexer->file;
	struct ini_section *section;
	struct ini_entry *entry;
	size_t key_length, length;

	if (!equals || equals == text)
		return refuse_entry(text, error);
	if (lexer->lost)
		return 0;
	section = file->count ? &file->sections[file->count - 1] : add_section(lexer, origin);
	if (!section || ARRAY_RESERVE(section->entries, section->capacity, section->count + 1) < 0)
		return -ENOMEM;
	entry = &section->entries[section->count++];
	entry->origin = origin;

	key_length = (size_t)(equals - text);
	trim(&key, &key_length);
	value = equals + 1;
	length = strlen(value);
	entry->quoted = ini_unquote(&value, &length);
	entry->key = strndup(key, key_length);
	entry->value = strndup(value, length);
	if (!entry->key || !entry->value) {
		free(TAKE_PTR(entry->key));
		free(TAKE_PTR(entry->value));
		section->count--;
		return -ENOMEM;
	}

	if (lexer->n_joints > 1) {
		size_t start = (size_t)(value - text);

		entry->joints = TAKE_PTR(lexer->joints);
		entry->n_joints = lexer->n_joints;
		lexer->joints_capacity = 0;
		for (struct ini_joint *j = entry->joints; j < entry->joints + entry->n_joints; j++)
			j->offset = j->offset > start ? j->offset - start : 0;
	}
	return 0;
}

static void trim_text(struct buffer *text, size_t start)
{
	while (text->size > start && is_blank(text->data[text->size - 1]))
		text->size--;
}

static void end_logical_line(struct lexer *lexer)
{
	struct ini_file *file = lexer->file;
	bool good = !lexer->broken;
	struct error error;
	const char *text;

	trim_text(&lexer->text, 0);
	text = buffer_string(&lexer->text);
	if (!text) {
		lexer->report->no_memory = true;
		return;
	}
	if (good && *text) {
		struct origin origin = { lexer->origin.file, lexer->joints[0].line };
		int r = (*text == '[' ? parse_header : parse_entry)(lexer, text, origin, &error);

		good = report_check(lexer->report, origin, r, &error);
	}
	if (*text == '[')
		lexer->lost = !good;
	else if (!good && file->count > 0)
		file->sections[file->count - 1].incomplete = true;
	buffer_reset(&lexer->text);
	lexer->n_joints = 0;
	lexer->broken = false;
}

/* Appends the line without its indentation and comment. Returns 1 if it is a comment alone. */
static int add_content(struct buffer *text, const char *line, struct error *error)
{
	const char *quote_end = line;
	size_t start = text->size, length;
	bool after_space = true;

	for (const char *p = line; *p; p += length) {
		bool quoted = p < quote_end;
		uint32_t code;

		length = text_decode(p, &code);
		if (length == 0)
			return error_set(error, -EINVAL,
			                 "the byte 0x%02x is not UTF-8; save the file as UTF-8",
			                 (unsigned char)*p);
		if (!quoted && is_space(code)) {
			if (text->size > start)
				buffer_add_char(text, code == '\t' ? '\t' : ' ');
			after_space = true;
			continue;
		}
		if (text->size == start && (code == '#' || code == ';'))
			return 1;
		if (!quoted && after_space && code == '#')
			break;
		if (!quoted && after_space && code == ';')
			return error_set(error, -EINVAL,
			                 "\";\" starts a comment only at the start of a line; use "
			                 "\"#\" here, or quote the value");
		if (!quoted && code >= 0x2018 && code <= 0x201e)
			return error_set(error, -EINVAL,
			                 "%.3s is a typographic quote; use a plain \" or '", p);
		if ((code < ' ' && code != '\t') || code == 0x7f)
			return error_set(error, -EINVAL,
			                 "this line holds the control character 0x%02x; remove it",
			                 code);
		if (!quoted)
			quote_end = p + ini_skip(line, p);
		buffer_add(text, p, length);
		after_space = false;
	}
	return 0;
}

static void add_physical_line(struct lexer *lexer, const char *line)
{
	struct buffer *text = &lexer->text;
	size_t start = text->size;
	struct error error;
	int r = add_content(text, line, &error);

	/* A comment may stand between the lines of a continued value. */
	if (r == 1)
		return;
	if (ARRAY_RESERVE(lexer->joints, lexer->joints_capacity, lexer->n_joints + 1) < 0) {
		lexer->report->no_memory = true;
		return;
	}
	lexer->joints[lexer->n_joints++] = (struct ini_joint){ start, lexer->origin.line };
	if (!report_check(lexer->report, lexer->origin, r, &error)) {
		lexer->broken = true;
		buffer_add_string(text, line);
	}

	trim_text(text, start);
	if (text->size == start || text->data[text->size - 1] != '\\') {
		end_logical_line(lexer);
		return;
	}
	text->size--;
	trim_text(text, 0);
	if (text->size > 0)
		buffer_add_char(text, ' ');
}

/* Names what the file is if it is not UTF-8 text, going by its first character. */
static const char *foreign_encoding(const char *data, size_t size)
{
	if (size >= 4 && ((!data[0] && !data[1] && data[3]) || (data[0] && !data[2] && !data[3])))
		return "UTF-32";
	if (size >= 2 && (memcmp(data, "\xff\xfe", 2) == 0 || memcmp(data, "\xfe\xff", 2) == 0 ||
	                  !data[0] != !data[1]))
		return "UTF-16";
	return size > 0 && memchr(data, '\0', size) ? "binary, with NUL bytes" : NULL;
}

void ini_file_parse(struct ini_file *file, const char *name, const char *data, size_t size,
                    struct report *report)
{
	AUTO_CLEAR(lexer) lexer = { .file = file, .report = report, .origin = { name, 0 } };
	const char *encoding = foreign_encoding(data, size);
	AUTO_FREE char *copy = NULL;

	if (size > INI_SIZE_LIMIT) {
		report_mistake(report, lexer.origin,
		               "the file is larger than %d MiB; split it up in conf.d",
		               INI_SIZE_LIMIT >> 20);
		return;
	}
	if (encoding) {
		report_mistake(report, (struct origin){ name, 1 },
		               "the file is %s; save it as UTF-8 text", encoding);
		return;
	}
	copy = strndup(size > 0 ? data : "", size);
	if (!copy)
		report->no_memory = true;
	for (char *line = copy, *next; line && *line && !report_is_full(report); line = next) {
		char *end = line + strcspn(line, "\r\n");

		next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
		*end = '\0';
		lexer.origin.line++;
		add_physical_line(&lexer, line);
	}
	if (!report->no_memory)
		end_logical_line(&lexer);
}

void ini_file_clear(struct ini_file *file)
{
	for (size_t i = 0; i < file->count; i++) {
		struct ini_section *section = &file->sections[i];

		for (size_t j = 0; j < section->count; j++) {
			free(section->entries[j].key);
			free(section->entries[j].value);
			free(section->entries[j].joints);
		}
		free(section->entries);
		free(section->kind);
		free(section->name);
	}
	free(file->sections);
	*file = (struct ini_file){ 0 };
}

int ini_read(const char *path, struct buffer *out, struct error *error)
{
	struct stat status;
	int r;

	/* Read without waiting, a pipe would pass for an empty config. */
	if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
		return error_set(error, -EINVAL, "this is a pipe; put the config in a file");
	r = file_read(AT_FDCWD, path, INI_SIZE_LIMIT, out);
	/* What was read is past the limit, so the parser refuses it. */
	if (r == -EFBIG)
		return 0;
	return r < 0 ? error_set(error, r, "cannot read the file: %s", strerror(-r)) : 0;
}

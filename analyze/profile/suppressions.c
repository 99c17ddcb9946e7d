#include "analyze/profile/suppressions.h"

#include <ctype.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/cursor.h"
#include "common/base/files.h"
#include "common/base/macros.h"

enum { FILE_LIMIT_BYTES = 1 << 20, QUOTE_BYTES = 60 };

void suppressions_deinit(struct suppressions *suppressions)
{
	for (size_t i = 0; i < suppressions->patterns.count; i++)
		free(suppressions->patterns.items[i]);
	free(suppressions->patterns.items);
	for (size_t i = 0; i < suppressions->warnings.count; i++)
		free(suppressions->warnings.items[i]);
	free(suppressions->warnings.items);
	*suppressions = (struct suppressions){ 0 };
}

void suppressions_add(struct suppressions *suppressions, const char *pattern, size_t length)
{
	*ARRAY_APPEND(&suppressions->patterns) = must_strndup(pattern, length);
}

void suppressions_add_builtin(struct suppressions *suppressions)
{
	/* Set up once by glibc, libstdc++ and GLib, and kept on purpose. */
	static const char *const patterns[] = { "^__nss_module_allocate$",
						"^__gconv_read_conf$",
						"^__new_exitfn$",
						"^tzset_internal$",
						"^_dlfo_mappings_segment_allocate$",
						"^g_main_context_default$",
						"^g_thread_self$",
						EXCEPTION_POOL_PATTERN };
	for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++)
		suppressions_add(suppressions, patterns[i], strlen(patterns[i]));
}

/* Editors and web pages bring in no-break spaces and byte-order marks. */
static size_t blank_length(const uint8_t *text, size_t available, bool at_end)
{
	static const char *const blanks[] = { " ", "\t", "\f", "\v", "\x1a", "\xc2\xa0", "\xef\xbb\xbf" };
	for (size_t i = 0; i < ARRAY_LENGTH(blanks); i++) {
		size_t length = strlen(blanks[i]);
		if (length <= available && memcmp(at_end ? text + available - length : text, blanks[i], length) == 0)
			return length;
	}
	return 0;
}

static void trim(struct cursor *text)
{
	for (size_t length; (length = blank_length(text->pos, cursor_left(text), false));)
		text->pos += length;
	for (size_t length; (length = blank_length(text->pos, cursor_left(text), true));)
		text->end -= length;
}

/* A `#` after a blank starts a comment; elsewhere it belongs to a name such as `{lambda()#1}`. */
static void drop_comment(struct cursor *line)
{
	for (const uint8_t *pos = line->pos; pos < line->end; pos++)
		if (*pos == '#' && (pos == line->pos || isblank(pos[-1])))
			line->end = pos;
}

bool suppressions_add_line(struct suppressions *suppressions, const char *text, size_t length)
{
	struct cursor line = cursor_over(text, length);
	trim(&line);
	drop_comment(&line);
	if (!cursor_left(&line))
		return true;
	if (!cursor_skip(&line, "leak"))
		return false;
	trim(&line);
	if (!cursor_skip(&line, ":"))
		return false;
	trim(&line);
	if (cursor_left(&line))
		suppressions_add(suppressions, (const char *)line.pos, cursor_left(&line));
	return cursor_left(&line);
}

void suppressions_parse(struct suppressions *suppressions, const char *text, size_t length, const char *path)
{
	struct cursor rest = cursor_over(text, length), first_stray = { 0 };
	size_t strays = 0, first_number = 0;
	for (size_t number = 1; cursor_left(&rest); number++) {
		struct cursor line = rest;
		while (cursor_left(&rest) && *rest.pos != '\n' && *rest.pos != '\r')
			rest.pos++;
		line.end = rest.pos;
		cursor_skip(&rest, "\r");
		cursor_skip(&rest, "\n");
		if (!suppressions_add_line(suppressions, (const char *)line.pos, cursor_left(&line)) && !strays++) {
			first_stray = line;
			first_number = number;
		}
	}
	if (!strays)
		return;
	AUTO_FREE char *others = strays > 1 ? must_format(", and so are %zu more", strays - 1) : must_strdup("");
	*ARRAY_APPEND(&suppressions->warnings) =
		must_format("%s: line %zu (\"%.*s\") is not of the form leak:PATTERN. It is ignored%s.", path,
			    first_number, (int)MIN(cursor_left(&first_stray), QUOTE_BYTES), first_stray.pos, others);
}

bool suppressions_read(struct suppressions *suppressions, const char *path, struct error *err)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (!read_file(path, FILE_LIMIT_BYTES, &text))
		return fail_errno(err, "cannot read the suppressions in %s (at most 1 MiB)", path);
	if (text.length && memchr(text.bytes, '\0', text.length))
		return fail(err, "%s is not UTF-8 text; if it is UTF-16, save it as UTF-8", path);
	suppressions_parse(suppressions, text.bytes, text.length, path);
	return true;
}

bool suppression_matches(const char *pattern, const char *text)
{
	bool tied_to_start = *pattern == '^';
	pattern += tied_to_start;
	/* Every frame is tried against the built-in patterns, and nearly all differ at once. */
	if (tied_to_start && *pattern != *text && *pattern && *pattern != '*')
		return false;
	for (size_t left = strlen(text); left > 0;) {
		size_t length = strcspn(pattern, "*");
		bool last = !pattern[length];
		if (last && length && pattern[length - 1] == '$') {
			length--;
			return (tied_to_start ? left == length : left >= length) &&
			       memcmp(text + left - length, pattern, length) == 0;
		}
		const char *found = memmem(text, tied_to_start ? MIN(left, length) : left, pattern, length);
		if (!found || last)
			return found != NULL;
		left -= found + length - text;
		text = found + length;
		pattern += length + 1;
		tied_to_start = false;
		if (!left) {
			pattern += strspn(pattern, "*");
			return !*pattern || strcmp(pattern, "$") == 0;
		}
	}
	return false;
}

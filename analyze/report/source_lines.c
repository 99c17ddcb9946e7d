#include "analyze/report/source_lines.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/symbols/elf_file.h"

enum { SOURCE_LIMIT_BYTES = 32 << 20 };

static bool is_before(struct timespec first, struct timespec second)
{
	return (COMPARE(first.tv_sec, second.tv_sec) ?: COMPARE(first.tv_nsec, second.tv_nsec)) < 0;
}

static bool is_regular_file(const char *path, struct stat *status)
{
	return *path == '/' && stat(path, status) == 0 && S_ISREG(status->st_mode);
}

/* In hex, or "". The caller frees it. */
static char *read_build_id(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct elf_file *file = fd < 0 ? NULL : elf_file_open(fd, -1, path);
	char *hex = file ? must_format_hex(file->build_id.pos, cursor_left(&file->build_id)) : must_strdup("");
	elf_file_close(file);
	return hex;
}

/* Whether the file at the module's path is the one that every input recorded. */
static bool is_recorded_module(const struct profile *profile, const char *path, const struct stat *status)
{
	AUTO_FREE char *build_id = read_build_id(path);
	uint64_t changed_unix_ms = status->st_ctim.tv_sec * 1000 + status->st_ctim.tv_nsec / 1000000;
	bool found = false;
	for (size_t i = 0; i < profile->modules.count; i++) {
		const struct module_file *module = &profile->modules.items[i];
		if (module->path != path)
			continue;
		if (strcmp(module->build_id, build_id) != 0 ||
		    (!*build_id && changed_unix_ms > module->recorded_unix_ms))
			return false;
		found = true;
	}
	return found;
}

/* GCC records no checksum of a source file, so the evidence is that the file is older than the module. The time of the
 * last change of status also gives away a file that was replaced by an older one. */
static bool was_compiled(const struct profile *profile, const struct frame *frame)
{
	struct stat source, module;
	return is_regular_file(frame->file, &source) && is_regular_file(frame->module, &module) &&
	       is_before(source.st_mtim, module.st_mtim) && is_before(source.st_ctim, module.st_ctim) &&
	       is_recorded_module(profile, frame->module, &module);
}

static bool was_interpreted(const struct profile *profile, const struct frame *frame)
{
	struct stat source;
	if (!frame->script || !is_regular_file(frame->file, &source))
		return false;
	uint64_t changed_unix_ms = source.st_ctim.tv_sec * 1000 + source.st_ctim.tv_nsec / 1000000;
	for (size_t i = 0; i < profile->inputs.count; i++)
		if (!profile->inputs.items[i].baseline && changed_unix_ms > profile->inputs.items[i].started_unix_ms)
			return false;
	return true;
}

bool source_file_of(const struct profile *profile, const struct frame *frame, struct buffer *text)
{
	return (was_compiled(profile, frame) || was_interpreted(profile, frame)) &&
	       read_file(frame->file, SOURCE_LIMIT_BYTES, text);
}

char *source_line_of(const struct profile *profile, const struct frame *frame)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (!frame->line || !was_compiled(profile, frame) || !read_file(frame->file, SOURCE_LIMIT_BYTES, &text))
		return NULL;
	const char *start = text.bytes;
	for (uint32_t line = 1; line < frame->line; line++) {
		start = strchr(start, '\n');
		if (!start++)
			return NULL;
	}
	start += strspn(start, " \t");
	size_t length = strcspn(start, "\n");
	while (length && isspace((unsigned char)start[length - 1]))
		length--;
	char *line = length ? must_strndup(start, length) : NULL;
	for (char *tab = line; tab && (tab = strchr(tab, '\t'));)
		*tab = ' ';
	return line;
}

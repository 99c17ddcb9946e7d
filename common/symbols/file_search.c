#include "common/symbols/file_search.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/base/memory.h"
#include "common/symbols/rooted_path.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

/* One wanted file. Once it is found, further tries do nothing. */
struct hunt {
	struct file_search *search;
	struct cursor build_id;
	bool needs_symbols;
	const char *linking_path; /* While a debuglink is followed: the binary that has it. */
	uint32_t crc;             /* From that link. */
	bool (*take)(struct elf_file *file, void *context);
	void *context;
	struct elf_file *found;
};

void file_search_init(struct file_search *search, const struct symbolizer_options *options,
		      const struct module_source *source)
{
	*search = (struct file_search){ .options = options, .source = source };
	if (source->root_fd >= 0)
		search->roots[search->root_count++] = source->root_fd;
	if (options->sysroot && *options->sysroot)
		search->roots[search->root_count++] = open(options->sysroot, O_PATH | O_DIRECTORY | O_CLOEXEC);
	search->roots[search->root_count++] = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int own_root(const struct file_search *search)
{
	return search->roots[search->root_count - 1];
}

static bool is_wanted(struct hunt *hunt, struct elf_file *file)
{
	struct error *refusal = &hunt->search->refusal;
	size_t id_bytes = cursor_left(&hunt->build_id);
	if (id_bytes && (MIN(cursor_left(&file->build_id), BUILD_ID_MAX_BYTES) != id_bytes ||
			 memcmp(file->build_id.pos, hunt->build_id.pos, id_bytes) != 0))
		return fail(refusal, "%s has the wrong build id and was not used", file->path);
	/* The debug file may have the binary's own name, in another folder. */
	if (hunt->linking_path && strcmp(file->path, hunt->linking_path) == 0)
		return false;
	if (hunt->linking_path && libdeflate_crc32(0, file->contents.pos, cursor_left(&file->contents)) != hunt->crc)
		return fail(refusal, "%s has the wrong checksum and was not used", file->path);
	if (hunt->needs_symbols && !elf_file_has_section(file, ".debug_info") && !elf_file_has_section(file, ".symtab"))
		return false;
	return !hunt->take || hunt->take(file, hunt->context);
}

static void try_descriptor(struct hunt *hunt, int fd, int root_fd, const char *path)
{
	struct elf_file *file = elf_file_open(fd, root_fd, path);
	if (!file)
		error_set(&hunt->search->refusal, "%s is not a readable 64-bit ELF file", path);
	else if (is_wanted(hunt, file))
		hunt->found = file;
	else
		elf_file_close(file);
}

__attribute__((format(printf, 3, 4))) static void try_path(struct hunt *hunt, int root_fd, const char *format, ...)
{
	if (hunt->found)
		return;
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	size_t length = vsnprintf(path, sizeof path, format, arguments);
	va_end(arguments);
	if (length >= sizeof path)
		return;
	AUTO_FREE char *here = path[0] != '/' && root_fd == own_root(hunt->search) ? getcwd(NULL, 0) : NULL;
	AUTO_FREE char *absolute = must_format("%s/%s", here ? here : "", path);
	AUTO_FREE char *real_path = NULL;
	AUTO_CLOSE int fd = rooted_open(root_fd, absolute, &real_path);
	if (fd >= 0)
		try_descriptor(hunt, fd, root_fd, real_path);
}

static void try_roots(struct hunt *hunt, const char *folder, const char *name)
{
	for (size_t i = 0; i < hunt->search->root_count; i++)
		try_path(hunt, hunt->search->roots[i], "%s/%s", folder, name);
}

static void try_list(struct hunt *hunt, const char *folders, const char *name)
{
	while (folders && *folders) {
		int length = strcspn(folders, ":");
		if (length)
			try_path(hunt, own_root(hunt->search), "%.*s/%s", length, folders, name);
		folders += length + (folders[length] == ':');
	}
}

static void try_user_folders(struct hunt *hunt, const char *name)
{
	try_list(hunt, hunt->search->options->extra_paths, name);
	try_list(hunt, hunt->search->options->debug_paths, name);
}

static void try_build_id(struct hunt *hunt)
{
	size_t bytes = cursor_left(&hunt->build_id);
	if (bytes < 2 || bytes > BUILD_ID_MAX_BYTES)
		return;
	char hex[2 * BUILD_ID_MAX_BYTES + 1];
	for (size_t i = 0; i < bytes; i++)
		snprintf(hex + 2 * i, 3, "%02x", hunt->build_id.pos[i]);
	AUTO_FREE char *name = must_format(".build-id/%.2s/%s.debug", hex, hex + 2);
	try_user_folders(hunt, name);
	try_roots(hunt, SYSTEM_DEBUG_FOLDER, name);
}

static char *folder_of(const char *path)
{
	return must_strndup(path, path_base_name(path) - path);
}

/* The file that was loaded has a path only if it is still there; its real folder is where its debuglink points. */
static void try_loaded_file(struct hunt *hunt)
{
	const struct module_source *source = hunt->search->source;
	struct stat status;
	if (source->file_fd < 0 || fstat(source->file_fd, &status) != 0 || !S_ISREG(status.st_mode))
		return;
	int root_fd = source->root_fd >= 0 ? source->root_fd : own_root(hunt->search);
	AUTO_FREE char *real_path = NULL;
	AUTO_CLOSE int fd = rooted_open(root_fd, source->path, &real_path);
	try_descriptor(hunt, source->file_fd, root_fd, fd >= 0 ? real_path : source->path);
}

struct elf_file *file_search_binary(struct file_search *search)
{
	const struct module_source *source = search->source;
	struct hunt hunt = { .search = search, .build_id = cursor_over(source->build_id, source->build_id_bytes) };
	try_loaded_file(&hunt);
	try_list(&hunt, search->options->extra_paths, path_base_name(source->path));
	/* With no build id to tell, a file in our own root may only share its name with the one in the other. */
	size_t roots = source->build_id_bytes ? search->root_count : MAX(search->root_count - 1, 1);
	for (size_t i = 0; i < roots; i++)
		try_path(&hunt, search->roots[i], "%s", source->path);
	if (source->build_id_bytes)
		try_list(&hunt, search->options->debug_paths, path_base_name(source->path));
	return hunt.found;
}

static void try_debuglink_from(struct hunt *hunt, const char *binary_path, const char *link)
{
	AUTO_FREE char *folder = folder_of(binary_path);
	AUTO_FREE char *hidden = must_format(".debug/%s", link);
	AUTO_FREE char *mirrored = must_format("%s%s", folder, link);
	try_roots(hunt, folder, link);
	try_roots(hunt, folder, hidden);
	try_list(hunt, hunt->search->options->debug_paths, mirrored);
	try_roots(hunt, SYSTEM_DEBUG_FOLDER, mirrored);
}

static void try_debuglink(struct hunt *hunt, const struct elf_file *binary)
{
	struct section section = elf_file_section(binary, ".gnu_debuglink");
	const char *link = section_string(&section, 0);
	if (!link)
		return;
	struct cursor crc = section_from(&section, ALIGN_UP(strlen(link) + 1, 4));
	if (!cursor_copy(&crc, sizeof hunt->crc, &hunt->crc))
		return;
	hunt->linking_path = binary->path;
	try_user_folders(hunt, link);
	try_debuglink_from(hunt, binary->path, link);
	if (strcmp(binary->path, hunt->search->source->path) != 0)
		try_debuglink_from(hunt, hunt->search->source->path, link);
	hunt->linking_path = NULL;
}

struct elf_file *file_search_debug(struct file_search *search, const struct elf_file *binary)
{
	const struct module_source *source = search->source;
	struct hunt hunt = { .search = search, .needs_symbols = true };
	hunt.build_id = cursor_over(source->build_id, source->build_id_bytes);
	if (!source->build_id_bytes && binary)
		hunt.build_id = binary->build_id;
	try_build_id(&hunt);
	if (binary)
		try_debuglink(&hunt, binary);
	if (cursor_left(&hunt.build_id)) {
		AUTO_FREE char *name = must_format("%s.debug", path_base_name(source->path));
		try_user_folders(&hunt, name);
		try_list(&hunt, search->options->debug_paths, path_base_name(source->path));
	}
	return hunt.found;
}

struct elf_file *file_search_shared(struct file_search *search, const struct elf_file *debug)
{
	struct section section = elf_file_section(debug, ".gnu_debugaltlink");
	struct hunt hunt = { .search = search, .build_id = section_from(&section, 0) };
	const char *link;
	if (!cursor_string(&hunt.build_id, &link) || !cursor_left(&hunt.build_id))
		return NULL;
	AUTO_FREE char *folder = folder_of(debug->path);
	if (link[0] == '/')
		try_roots(&hunt, "", link);
	else
		try_path(&hunt, debug->root_fd, "%s%s", folder, link);
	try_build_id(&hunt);
	if (strncmp(link, SYSTEM_DEBUG_FOLDER "/", sizeof SYSTEM_DEBUG_FOLDER) == 0)
		try_user_folders(&hunt, link + sizeof SYSTEM_DEBUG_FOLDER);
	try_user_folders(&hunt, path_base_name(link));
	try_path(&hunt, debug->root_fd, "%s%s", folder, path_base_name(link));
	return hunt.found;
}

void file_search_split(struct file_search *search, const struct elf_file *debug, const char *folder, const char *name,
		       bool (*take)(struct elf_file *file, void *context), void *context)
{
	struct hunt hunt = { .search = search, .take = take, .context = context };
	AUTO_FREE char *beside = folder_of(debug->path);
	try_roots(&hunt, name[0] == '/' ? "" : folder, name);
	try_path(&hunt, debug->root_fd, "%s%s", beside, name);
	try_path(&hunt, debug->root_fd, "%s%s", beside, path_base_name(name));
	try_user_folders(&hunt, path_base_name(name));
}

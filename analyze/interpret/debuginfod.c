#include "analyze/interpret/debuginfod.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/messages.h"
#include "common/base/units.h"
#include "common/format/chunk_reader.h"
#include "common/format/lines.h"
#include "common/format/record_reader.h"
#include "common/symbols/file_search.h"

#define SAY(...) say_as("heaptrack", __VA_ARGS__)

/* libdebuginfod brings in curl and TLS, so it is loaded only when asked for, and need not be installed otherwise. */
#define CLIENT_LIBRARY "libdebuginfod.so.1"

struct client {
	void *handle;
	int (*find_debuginfo)(void *handle, const unsigned char *build_id, int bytes, char **path);
	const char *folder;
	size_t *fetched; /* Shared with the parent, which still needs it if the time runs out. */
};

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type, UNUSED struct FTW *walk)
{
	return remove(path);
}

void debuginfod_deinit(struct debuginfod *debuginfod)
{
	enum { OPEN_FOLDERS = 4 };
	if (debuginfod->folder)
		nftw(debuginfod->folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
	for (size_t i = 0; i < debuginfod->wanted.count; i++) {
		free((char *)debuginfod->wanted.items[i].path);
		free((uint8_t *)debuginfod->wanted.items[i].build_id);
	}
	free(debuginfod->wanted.items);
	free(debuginfod->folder);
}

static bool take_records(struct record_reader *records, struct lines *lines, struct error *err)
{
	for (struct cursor run; lines_next(lines, &run, err);) {
		if (!cursor_left(&run))
			return true;
		for (struct record record; cursor_left(&run);) {
			record_parse(take_line(&run), &record);
			if (!record_reader_take(records, &record, err))
				return false;
		}
	}
	return false;
}

/* Any error is reported when the file is interpreted. */
static void read_definitions(struct record_reader *records, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return;
	struct chunk_reader *reader = chunk_reader_create(fd);
	AUTO(lines_deinit) struct lines lines = { 0 };
	struct error err;
	for (struct piece piece;
	     chunk_reader_is_seekable(reader) && chunk_reader_next(reader, &piece, &err) && piece.type != PIECE_NONE;) {
		if (piece.type != PIECE_TEXT)
			continue;
		lines_feed(&lines, piece.bytes, piece.length);
		if (!take_records(records, &lines, &err))
			break;
	}
	chunk_reader_destroy(reader);
}

static void want(struct debuginfod *debuginfod, const char *path, const struct loaded_module *module)
{
	size_t bytes = module->build_id_bytes;
	for (size_t i = 0; i < debuginfod->wanted.count; i++) {
		const struct module_source *known = &debuginfod->wanted.items[i];
		if (known->build_id_bytes == bytes && memcmp(known->build_id, module->build_id, bytes) == 0)
			return;
	}
	*ARRAY_APPEND(&debuginfod->wanted) =
		(struct module_source){ must_strdup(path), memcpy(must_calloc(bytes, 1), module->build_id, bytes),
					bytes, -1, -1 };
}

void debuginfod_add_recording(struct debuginfod *debuginfod, const char *path)
{
	AUTO(record_reader_deinit) struct record_reader records;
	record_reader_init(&records);
	read_definitions(&records, path);
	AUTO_FREE bool *has_lines = must_calloc(records.modules.count + 1, sizeof *has_lines);
	for (size_t i = 0; i < records.addresses.count; i++) {
		const struct code_address *code = &records.addresses.items[i];
		has_lines[code->loaded_module] |=
			code->location_count && records.locations.items[code->first_location].line;
	}
	for (size_t i = 0; i < records.modules.count; i++) {
		const struct loaded_module *module = &records.modules.items[i];
		if (!has_lines[i + 1] && module->build_id_bytes > 1)
			want(debuginfod, record_reader_string(&records, module->path), module);
	}
}

static bool fetch_file(const struct client *client, struct cursor build_id, const char *name)
{
	AUTO_FREE char *cached = NULL;
	int result = client->find_debuginfo(client->handle, build_id.pos, cursor_left(&build_id), &cached);
	if (result < 0) {
		SAY("debuginfod: %s: %s", name, result == -ENOENT ? "no server has its debug file" : strerror(-result));
		return false;
	}
	close(result);
	AUTO_FREE char *hex = must_format_hex(build_id.pos, cursor_left(&build_id));
	AUTO_FREE char *link = must_format("%s/.build-id/%.2s/%s.debug", client->folder, hex, hex + 2);
	AUTO_FREE char *target = realpath(cached, NULL);
	if (!target || !make_parent_folders(link) || symlink(target, link) != 0) {
		SAY("debuginfod: cannot use %s: %s", cached, strerror(errno));
		return false;
	}
	++*client->fetched;
	return true;
}

static const struct elf_file *find_dwarf(struct file_search *search)
{
	const struct elf_file *file = file_search_binary(search);
	if (!file || !elf_file_has_section(file, ".debug_info"))
		file = file_search_debug(search, file);
	return file && elf_file_has_section(file, ".debug_info") ? file : NULL;
}

/* Distributions move what their debug files share into a further file, made by dwz. */
static void fetch_module(const struct client *client, const struct symbolizer_options *options,
			 const struct module_source *source)
{
	struct file_search search;
	file_search_init(&search, options, source);
	const struct elf_file *debug = find_dwarf(&search);
	if (!debug && fetch_file(client, cursor_over(source->build_id, source->build_id_bytes), source->path))
		debug = find_dwarf(&search);
	struct section link = debug ? elf_file_section(debug, ".gnu_debugaltlink") : (struct section){ 0 };
	struct cursor shared_id = link.size ? section_from(&link, 0) : cursor_over("", 0);
	const char *shared_name;
	if (cursor_string(&shared_id, &shared_name) && cursor_left(&shared_id) > 1 &&
	    !file_search_shared(&search, debug))
		fetch_file(client, shared_id, shared_name);
}

/* Runs in a process of its own, which a timer ends wherever it is stuck, be that a name look-up or a slow download. */
static void fetch_all(const struct debuginfod *debuginfod, struct symbolizer_options options, struct client client)
{
	void *library = dlopen(CLIENT_LIBRARY, RTLD_NOW);
	void *(*begin)(void) = library ? dlsym(library, "debuginfod_begin") : NULL;
	client.find_debuginfo = library ? dlsym(library, "debuginfod_find_debuginfo") : NULL;
	if (!begin || !client.find_debuginfo || !(client.handle = begin())) {
		SAY("--debuginfod needs " CLIENT_LIBRARY "; install libdebuginfod1 or elfutils-debuginfod-client");
		return;
	}
	AUTO_FREE char *paths = must_format("%s:%s", options.debug_paths ?: "", client.folder);
	options.debug_paths = paths;
	for (size_t i = 0; i < debuginfod->wanted.count; i++)
		fetch_module(&client, &options, &debuginfod->wanted.items[i]);
}

static void end_process_after(uint64_t ms)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGALRM, SIG_DFL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = { ms / 1000, ms % 1000 * 1000 } }, NULL);
}

size_t debuginfod_fetch(struct debuginfod *debuginfod, const struct symbolizer_options *options, uint64_t limit_ms)
{
	if (!*(getenv("DEBUGINFOD_URLS") ?: "")) {
		SAY("--debuginfod has no server to ask: set DEBUGINFOD_URLS to that of your distribution");
		return 0;
	}
	AUTO_FREE char *folder = must_format("%s/heaptrack-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	size_t *fetched = mmap(NULL, sizeof *fetched, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (fetched == MAP_FAILED)
		out_of_memory();
	debuginfod->folder = mkdtemp(folder) ? TAKE(folder) : NULL;
	signal(SIGCHLD, SIG_DFL);
	pid_t child = debuginfod->folder ? fork() : -1;
	if (child == 0) {
		end_process_after(limit_ms);
		fetch_all(debuginfod, *options, (struct client){ .folder = debuginfod->folder, .fetched = fetched });
		_exit(0);
	}
	int status = 0;
	if (child < 0 || waitpid(child, &status, 0) < 0)
		SAY("cannot ask debuginfod: %s", strerror(errno));
	else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
		SAY("debuginfod: gave up after %s; to go on: heaptrack --debuginfod=10m --interpret FILE",
		    format_duration(limit_ms).text);
	else if (WIFSIGNALED(status))
		SAY("debuginfod: the client ended with signal %d, so some debug files may be missing",
		    WTERMSIG(status));
	size_t count = *fetched;
	munmap(fetched, sizeof *fetched);
	return count;
}

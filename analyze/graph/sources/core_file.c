#include "analyze/graph/sources/core_file.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/cursor.h"
#include "common/base/macros.h"
#include "common/base/units.h"
#include "common/process/process_memory.h"

enum { SEGMENT_LIMIT = 1 << 22, NOTES_LIMIT_BYTES = 1 << 30, THREAD_LIMIT = 1 << 17 };

#define ADDRESS_LIMIT (UINT64_C(1) << 57)

/* How the note of a thread begins on all 64-bit processors. Its general registers follow. */
struct thread_note {
	uint8_t signals[32];
	int32_t tid;
	uint8_t relatives_and_times[76];
};

/* A mapping, and where the core has its first `stored_bytes`. */
struct region {
	struct mapping mapping;
	uint64_t position, stored_bytes;
};

struct core {
	int fd;
	struct address_space *space;
	ARRAY(struct region) regions; /* In the end, one for each of the address space's mappings. */
	uint64_t address_on_first_stack;
	const char *open_path;
	int open_fd;
};

static bool read_at(int fd, uint64_t position, void *bytes, size_t length)
{
	return process_memory_read(fd, position, bytes, length) == length;
}

static const struct region *region_of(const struct core *core, const struct mapping *mapping)
{
	return &core->regions.items[mapping - core->space->maps.mappings.items];
}

/* A core has the first page of each program and library, and with it the build id. */
static bool is_same_file(const struct core *core, const struct mapping *mapping, int fd)
{
	const struct mapping *first = mapping;
	while (first->offset && first > core->space->maps.mappings.items && strcmp(first[-1].path, mapping->path) == 0)
		first--;
	char stored[MACHINE_PAGE_BYTES], present[MACHINE_PAGE_BYTES];
	if (first->offset || region_of(core, first)->stored_bytes < sizeof stored ||
	    !read_at(core->fd, region_of(core, first)->position, stored, sizeof stored))
		return true;
	size_t length = process_memory_read(fd, 0, present, sizeof present);
	return length && memcmp(stored, present, length) == 0;
}

static int open_file(void *context, const struct mapping *mapping)
{
	struct stat status;
	if (stat(mapping->path, &status) != 0 || !S_ISREG(status.st_mode))
		return -1;
	AUTO_CLOSE int fd = open(mapping->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd >= 0 && is_same_file(context, mapping, fd) ? take_fd(&fd) : -1;
}

static bool read_page(void *context, uint64_t address, void *page)
{
	struct core *core = context;
	const struct mapping *mapping = process_maps_find(&core->space->maps, address);
	if (!mapping)
		return false;
	uint64_t offset = address - mapping->start;
	if (offset < region_of(core, mapping)->stored_bytes)
		return read_at(core->fd, region_of(core, mapping)->position + offset, page, MACHINE_PAGE_BYTES);
	memset(page, 0, MACHINE_PAGE_BYTES);
	if (*mapping->path != '/')
		return true;
	if (!core->open_path || strcmp(core->open_path, mapping->path) != 0) {
		cleanup_close(&core->open_fd);
		core->open_path = mapping->path;
		core->open_fd = open_file(core, mapping);
	}
	return process_memory_read(core->open_fd, mapping->offset + offset, page, MACHINE_PAGE_BYTES) > 0;
}

static unsigned page_state(void *context, uint64_t address)
{
	const struct core *core = context;
	const struct mapping *mapping = process_maps_find(&core->space->maps, address);
	return mapping && address - mapping->start < region_of(core, mapping)->stored_bytes ? PAGE_WRITTEN : 0;
}

/* What a core stores of a mapping is its beginning. */
static uint64_t skip_untouched(void *context UNUSED, const struct mapping *mapping, uint64_t page UNUSED)
{
	return mapping->end;
}

static void close_core(void *context)
{
	struct core *core = context;
	for (size_t i = 0; i < core->regions.count; i++)
		free(core->regions.items[i].mapping.path);
	free(core->regions.items);
	cleanup_close(&core->open_fd);
	free(core);
}

static void add_region(struct core *core, struct region region)
{
	const struct mapping *mapping = &region.mapping;
	if (mapping->start < mapping->end && mapping->end <= ADDRESS_LIMIT && mapping->start % MACHINE_PAGE_BYTES == 0)
		*ARRAY_APPEND(&core->regions) = region;
	else
		free(mapping->path);
}

static void read_file_note(struct core *core, struct cursor note)
{
	uint64_t head[2], entry[3];
	if (!cursor_copy(&note, sizeof head, head) || head[0] > cursor_left(&note) / sizeof entry)
		return;
	struct cursor paths = { note.pos + head[0] * sizeof entry, note.end };
	for (uint64_t i = 0; i < head[0] && cursor_left(&paths) && cursor_copy(&note, sizeof entry, entry); i++) {
		char *path =
			must_strndup((const char *)paths.pos, strnlen((const char *)paths.pos, cursor_left(&paths)));
		paths.pos += MIN(strlen(path) + 1, cursor_left(&paths));
		add_region(core, (struct region){ .mapping = { .start = entry[0],
							       .end = entry[1],
							       .offset = entry[2] * head[1],
							       .path = path } });
	}
}

static void read_note(struct core *core, uint32_t type, struct cursor note)
{
	struct address_space *space = core->space;
	struct thread_note status;
	if (type == NT_PRSTATUS && space->threads.count < THREAD_LIMIT && cursor_copy(&note, sizeof status, &status)) {
		*ARRAY_APPEND(&space->threads) =
			(struct thread_state){ .processor = space->processor, .tid = status.tid };
		thread_state_take_set(&space->threads.items[space->threads.count - 1], type, note);
	} else if (type == NT_FILE) {
		read_file_note(core, note);
	} else if (type == NT_AUXV) {
		for (Elf64_auxv_t entry; cursor_copy(&note, sizeof entry, &entry);)
			if (entry.a_type == AT_RANDOM)
				core->address_on_first_stack = entry.a_un.a_val;
	} else if (type != NT_PRSTATUS && space->threads.count) {
		thread_state_take_set(&space->threads.items[space->threads.count - 1], type, note);
	}
}

static bool read_notes(struct core *core, const Elf64_Phdr *segment)
{
	if (segment->p_filesz > NOTES_LIMIT_BYTES)
		return false;
	AUTO_FREE uint8_t *bytes = must_calloc(segment->p_filesz + 1, 1);
	if (!read_at(core->fd, segment->p_offset, bytes, segment->p_filesz))
		return false;
	struct cursor notes = cursor_over(bytes, segment->p_filesz);
	const uint8_t *owner, *body;
	for (Elf64_Nhdr note; cursor_copy(&notes, sizeof note, &note) &&
			      cursor_take(&notes, ALIGN_UP((size_t)note.n_namesz, 4), &owner) &&
			      cursor_take(&notes, ALIGN_UP((size_t)note.n_descsz, 4), &body);)
		read_note(core, note.n_type, cursor_over(body, note.n_descsz));
	return true;
}

static bool read_segment(struct core *core, const Elf64_Phdr *segment, uint64_t file_bytes, struct error *err)
{
	if (segment->p_filesz && (segment->p_offset > file_bytes || segment->p_filesz > file_bytes - segment->p_offset))
		return fail(err, "the core file is cut short at %s: check `ulimit -c` and the free space",
			    format_bytes((int64_t)file_bytes).text);
	if (segment->p_type == PT_NOTE)
		return read_notes(core, segment) || fail(err, "the core file's notes are damaged");
	if (segment->p_type != PT_LOAD)
		return true;
	struct region region = { .position = segment->p_offset,
				 .stored_bytes = MIN(segment->p_filesz, segment->p_memsz) };
	region.mapping = (struct mapping){ .start = segment->p_vaddr,
					   .end = segment->p_vaddr + segment->p_memsz,
					   .writable = segment->p_flags & PF_W,
					   .executable = segment->p_flags & PF_X };
	if (region.mapping.writable || !region.mapping.executable)
		region.mapping.anonymous_bytes = region.stored_bytes;
	add_region(core, region);
	return true;
}

static bool read_segments(struct core *core, struct error *err)
{
	Elf64_Ehdr header;
	struct stat status;
	if (fstat(core->fd, &status) != 0 || !read_at(core->fd, 0, &header, sizeof header))
		return fail(err, "the core file is cut short");
	if (header.e_type != ET_CORE)
		return fail(err, "it is a program or a library, not a core file");
	core->space->processor = processor_for_elf(header.e_machine);
	if (header.e_ident[EI_CLASS] != ELFCLASS64 || !core->space->processor)
		return fail(err, "the core file is from another kind of processor than x86-64 and AArch64");
	Elf64_Shdr first_section = { .sh_info = header.e_phnum };
	if (header.e_phnum == PN_XNUM && !read_at(core->fd, header.e_shoff, &first_section, sizeof first_section))
		return fail(err, "the core file is cut short");
	if (first_section.sh_info > SEGMENT_LIMIT)
		return fail(err, "the core file has more than %s segments", format_count(SEGMENT_LIMIT).text);
	for (uint64_t i = 0, claimed_bytes = 0; i < first_section.sh_info; i++) {
		Elf64_Phdr segment;
		if (!read_at(core->fd, header.e_phoff + i * sizeof segment, &segment, sizeof segment))
			return fail(err, "the core file is cut short");
		if (!read_segment(core, &segment, status.st_size, err))
			return false;
		if ((claimed_bytes += segment.p_filesz) > (uint64_t)status.st_size)
			return fail(err, "the core file's segments overlap");
	}
	return core->space->threads.count || fail(err, "the core file has no threads");
}

/* At one address, the segment comes before the entry that names its file. */
static int compare_regions(const void *left, const void *right)
{
	const struct mapping *a = left, *b = right;
	return COMPARE(a->start, b->start) ?: COMPARE(!!a->path, !!b->path);
}

/* gcore has no segment for a file's pages that it leaves out, and the kernel has an empty one. */
static void merge_regions(struct core *core)
{
	struct region *regions = core->regions.items;
	ARRAY_SORT(&core->regions, compare_regions);
	size_t kept = 0;
	for (size_t i = 0; i < core->regions.count; i++) {
		struct mapping *last = kept ? &regions[kept - 1].mapping : NULL, *next = &regions[i].mapping;
		if (!last || next->start >= last->end) {
			regions[kept++] = regions[i];
		} else if (next->start == last->start && !last->path) {
			last->path = next->path;
			last->offset = next->offset;
		} else {
			free(next->path);
		}
	}
	core->regions.count = kept;
	for (size_t i = 0; i < kept; i++) {
		struct mapping mapping = regions[i].mapping;
		bool is_stack =
			range_contains((struct range){ mapping.start, mapping.end }, core->address_on_first_stack);
		mapping.path = must_strdup(mapping.path ? mapping.path : is_stack ? "[stack]" : "");
		*ARRAY_APPEND(&core->space->maps.mappings) = mapping;
	}
}

bool core_file_open(struct address_space *space, int fd, struct error *err)
{
	static const struct space_source source = { read_page, page_state, skip_untouched, open_file, close_core };
	struct core *core = must_calloc(1, sizeof *core);
	*core = (struct core){ .fd = fd, .space = space, .open_fd = -1 };
	if (!read_segments(core, err)) {
		close_core(core);
		return false;
	}
	merge_regions(core);
	space_start(space, &source, core);
	return true;
}

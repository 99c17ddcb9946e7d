/* The readers of ELF and DWARF. They are written for a process that ends with its module and release nothing, so this
 * target notes what a run allocates and frees it afterwards. The file and its sections go on the heap too. */
#include <libelf.h>
#include <sys/mman.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/memory.h"
#include "common/symbols/module_reader.h"
#include "tests/fuzz/support.h"

enum { BLOCK_LIMIT = 1 << 16, SECTION_BYTES = 1 << 20, CODE_START = 0x1000, CODE_END = 0x1500, CODE_STEP = 23 };

int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *, size_t),
					      void (*on_free)(const volatile void *));

static _Thread_local bool in_run;
static void *blocks[BLOCK_LIMIT];
static size_t block_count;
static struct buffer image;

static void note_malloc(const volatile void *block, UNUSED size_t bytes)
{
	if (in_run && block_count < BLOCK_LIMIT)
		blocks[block_count++] = (void *)block;
}

static void note_free(const volatile void *block)
{
	for (size_t i = block_count; in_run && i-- > 0;) {
		if (blocks[i] == block) {
			blocks[i] = blocks[--block_count];
			return;
		}
	}
}

/* Every file that the reader opens is the input. */
Elf *elf_begin(UNUSED int fd, UNUSED Elf_Cmd command, UNUSED Elf *parent)
{
	return elf_memory(memcpy(must_calloc(image.length, 1), image.bytes, image.length), image.length);
}

void *__wrap_mmap(UNUSED void *address, size_t bytes)
{
	return bytes && bytes <= SECTION_BYTES ? calloc(bytes, 1) : MAP_FAILED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static bool hooked;
	hooked = hooked || __sanitizer_install_malloc_and_free_hooks(note_malloc, note_free);
	image.length = 0;
	fuzz_pack(cursor_over(data, size), &image);
	if (!image.length)
		return 0;
	struct module_source source = { "/program", .file_fd = fuzz_file_of(0, "", 0).fd, .root_fd = -1 };
	struct symbolizer_options options = { 0 };
	/* The reader opens the root folder as the lowest free descriptor, and keeps it. */
	int root_fd = dup(source.file_fd);
	close(root_fd);
	in_run = true;
	struct module_reader *reader = module_reader_create(&options, &source, true);
	for (uint64_t address = CODE_START; address < CODE_END; address += CODE_STEP)
		module_reader_find(reader, address);
	in_run = false;
	close(root_fd);
	while (block_count)
		free(blocks[--block_count]);
	return 0;
}

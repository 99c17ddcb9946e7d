#include "preload/unwind/libunwind.h"

#define UNW_LOCAL_ONLY
#include <errno.h>
#include <fcntl.h>
#include <libunwind.h>
#include <pthread.h>
#include <signal.h>

#include "preload/platform/patched.h"
#include "preload/platform/redirect.h"
#include "preload/platform/system.h"
#include "preload/unwind/musl/missing_tables.h"
#include "preload/unwind/unloaded_ranges.h"

#define QUOTED(name) #name
#define SYMBOL_NAME(name) QUOTED(name)

enum { OWN_FRAMES = 16, STACK_BYTES = 64 << 10, THREAD_LOCAL_BYTES = 32, MAX_LOCKS = 16 };

struct libunwind_room {
	size_t count;
	bool avoids_cache;
	uintptr_t highest_frame; /* The stack pointer of the outermost frame that was ever seen. */
	void *addresses[OWN_FRAMES + WIRE_MAX_FRAMES];
	_Alignas(16) char stack[STACK_BYTES];
};

static struct {
	__typeof__(unw_backtrace) *backtrace;
	__typeof__(unw_init_local) *init_local;
	__typeof__(unw_step) *step;
	__typeof__(unw_get_reg) *get_register;
	__typeof__(unw_flush_cache) *flush_cache;
	unw_addr_space_t address_space;
	bool cache_would_allocate;
	_Atomic bool is_ready;
	_Atomic long lock_users;      /* Threads that hold one of its locks, or wait for one. */
	_Atomic bool *has_noted_fork; /* False again in each child. */
	pthread_mutex_t *_Atomic locks[MAX_LOCKS];
} library;

/* unw_backtrace's cache cannot be flushed, so it may still have the steps of what was there. */
static struct unloaded_ranges unloaded;

/* While libunwind is asked: the part of the stack that our own walk has just read. */
static _Thread_local struct address_range walked;

/* A thread's cache grows by unmapping its table and only then noting the new one. If a signal handler jumps out in
 * between, this stays set, and that cache is neither used nor unmapped again. */
static _Thread_local bool is_replacing_cache;

/* It has an errno of its own. Saving and restoring the program's would undo the stores of a task that shares it. */
static _Thread_local int own_errno;

static int *find_errno(void)
{
	return &own_errno;
}

/* It would check addresses with mincore or msync, which seccomp filters often forbid, and by writing from them to a
 * pipe, under numbers that the program may reuse. */
static int refuse_call(void)
{
	own_errno = ENOSYS;
	return -1;
}

/* These three are not recorded, and are left out where the program's seccomp filter forbids them. */
static long map_memory(void *start, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	long result = SYSCALL(SYS_mmap, start, bytes, protection, flags, fd, offset);
	return MAX(result, -1);
}

static int unmap_memory(void *start, size_t bytes)
{
	enum { FIRST_TABLE_BYTES = 256 << 10 };
	if (bytes >= FIRST_TABLE_BYTES && !(bytes & (bytes - 1))) {
		if (is_replacing_cache)
			return 0;
		is_replacing_cache = walked.start != walked.end;
	}
	return SYSCALL(SYS_munmap, start, bytes) < 0 ? -1 : 0;
}

static int open_file(const char *path, int flags)
{
	long fd = SYSCALL(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC);
	return (int)MAX(fd, -1);
}

static long with_errno(long result)
{
	if (result < 0)
		own_errno = (int)-result;
	return MAX(result, -1);
}

/* libc's would let the thread be cancelled inside a hook. Disabling that meanwhile would not do: a signal handler may
 * jump out, and leave it disabled. */
static ssize_t read_bytes(int fd, void *bytes, size_t length)
{
	return with_errno(SYSCALL(SYS_read, fd, bytes, length));
}

static int close_file(int fd)
{
	return (int)with_errno(SYSCALL(SYS_close, fd));
}

/* Newer versions map their memory this way. */
static long make_call(long number, long a, long b, long c, long d, long e, long f)
{
	return with_errno(SYSCALL(number, a, b, c, d, e, f));
}

static int inspect_file(const char *path, void *status)
{
	return (int)with_errno(SYSCALL(SYS_newfstatat, AT_FDCWD, path, status, 0));
}

/* It blocks all signals around its locks, and then restores the mask. libc's function would unblock the signals that
 * libc keeps for itself: a borrowed thread could then be cancelled, and the thread that serves timers killed. */
static int change_mask(int how, const sigset_t *mask, sigset_t *earlier)
{
	bool is_saving = how == SIG_SETMASK && earlier;
	return (int)with_errno(
		SYSCALL(SYS_rt_sigprocmask, is_saving ? SIG_BLOCK : how, mask, earlier, sizeof(uint64_t)));
}

/* It takes its locks also outside our calls, as when a thread ends. After a bare fork that may come before any hook. */
static int lock_mutex(pthread_mutex_t *mutex)
{
	libunwind_note_fork();
	for (size_t i = 0; i < MAX_LOCKS && library.locks[i] != mutex; i++) {
		pthread_mutex_t *known = NULL;
		if (atomic_compare_exchange_strong(&library.locks[i], &known, mutex) || known == mutex)
			break;
	}
	library.lock_users++;
	return pthread_mutex_lock(mutex);
}

static int unlock_mutex(pthread_mutex_t *mutex)
{
	int result = pthread_mutex_unlock(mutex);
	library.lock_users--;
	return result;
}

static int access_memory(UNUSED unw_addr_space_t space, unw_word_t address, unw_word_t *value, int writes,
			 UNUSED void *cursor)
{
	if (LIKELY(!writes && address - walked.start < walked.end - walked.start)) {
		memcpy(value, (const void *)address, sizeof *value);
		return 0;
	}
	static _Thread_local struct address_range own;
	if (UNLIKELY(!own.end))
		own = libc_thread_stack(machine_thread_pointer());
	if (writes)
		*(unw_word_t *)address = *value;
	else if (address >= own.start && address < own.end &&
		 (readable_known_end(address) >= address + sizeof *value ||
		  readable_span(address, address + sizeof *value)))
		memcpy(value, (const void *)address, sizeof *value);
	else if (system_copy(SYSCALL(SYS_gettid), value, address, sizeof *value) != SYSTEM_READABLE)
		return -UNW_EINVAL;
	return 0;
}

/* Stands in for dl_iterate_phdr. libunwind's callback looks for the module of one address, with which its data begins.
 */
static int visit_module(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data)
{
	struct address_range range;
	struct image image;
	const struct link_map *map = libc_find_module(*(const uintptr_t *)data, &range);
	if (!map || !image_read(map, &image))
		return 0;
	struct dl_phdr_info module = { .dlpi_addr = map->l_addr,
				       .dlpi_name = map->l_name,
				       .dlpi_phdr = (const ElfW(Phdr) *)image.elf.segments,
				       .dlpi_phnum = image.elf.segment_count };
	return callback(&module, sizeof module, data);
}

/* The loader would allocate its thread-local variables with malloc, at a thread's first use. */
static void *find_thread_local(const struct libc_tls_index *index)
{
	static _Thread_local uint64_t variables[THREAD_LOCAL_BYTES / sizeof(uint64_t)];
	return (char *)variables + index->offset;
}

static void *find_export(const struct image *image, const char *name)
{
	const ElfW(Sym) *symbol = image_find_symbol(image, name);
	return symbol ? image_symbol_address(image, symbol) : NULL;
}

LIBC_MAY_LACK(pthread_key_create);
LIBC_MAY_LACK(pthread_key_delete);

/* unw_backtrace keeps each thread's cache under a key that it takes at its first call. For all but the first few keys,
 * the C library would call calloc from inside our hook. */
static void take_key_for_cache(void)
{
	enum { KEYS_WITHOUT_ALLOCATION = 32 };
	pthread_key_t next = KEYS_WITHOUT_ALLOCATION;
	if (!pthread_key_create)
		next = 0;
	else if (pthread_key_create(&next, NULL) == 0)
		pthread_key_delete(next);
	library.cache_would_allocate = next >= KEYS_WITHOUT_ALLOCATION;
	if (!library.cache_would_allocate)
		library.backtrace(&(void *){ NULL }, 1);
}

const char *libunwind_load(bool may_open)
{
	if (library.backtrace)
		return "the process was forked while another thread was inside it";
	static bool was_tried;
	if (was_tried)
		return "it could not be loaded earlier";
	if (!may_open)
		return "the process was forked before it had been loaded";
	was_tried = true;
	if (!(library.has_noted_fork = system_allocate(sizeof *library.has_noted_fork)))
		return "there is no memory for it";
	*library.has_noted_fork = true;
	struct image image;
	const char *problem = "it is not readable";
	const struct link_map *map = libc_open_library("libunwind.so.8", &problem);
	if (!map || !image_read(map, &image))
		return problem;
	__typeof__(unw_get_accessors) *get_accessors = find_export(&image, SYMBOL_NAME(unw_get_accessors));
	const unw_addr_space_t *address_space = find_export(&image, SYMBOL_NAME(unw_local_addr_space));
	library.init_local = find_export(&image, SYMBOL_NAME(unw_init_local));
	library.step = find_export(&image, SYMBOL_NAME(unw_step));
	library.get_register = find_export(&image, SYMBOL_NAME(unw_get_reg));
	library.flush_cache = find_export(&image, SYMBOL_NAME(unw_flush_cache));
	if (!get_accessors || !address_space || !library.init_local || !library.step || !library.get_register ||
	    !library.flush_cache || !(library.backtrace = find_export(&image, "unw_backtrace")))
		return "it lacks a function that heaptrack needs";
	redirect_import(&image, "__errno_location", find_errno);
	redirect_import(&image, "sigprocmask", change_mask);
	redirect_import(&image, "pipe2", refuse_call);
	redirect_import(&image, "mincore", refuse_call);
	redirect_import(&image, "msync", refuse_call);
	redirect_import(&image, "write", refuse_call);
	redirect_import(&image, "syscall", make_call);
	redirect_import(&image, "open", open_file);
	redirect_import(&image, "stat", inspect_file);
	redirect_import(&image, "read", read_bytes);
	redirect_import(&image, "close", close_file);
	redirect_import(&image, "dl_iterate_phdr", visit_module);
	redirect_import(&image, "mmap", map_memory);
	redirect_import(&image, "munmap", unmap_memory);
	redirect_import(&image, "pthread_mutex_lock", lock_mutex);
	redirect_import(&image, "pthread_mutex_unlock", unlock_mutex);
	if (image.elf.tls_bytes <= THREAD_LOCAL_BYTES)
		redirect_import(&image, "__tls_get_addr", find_thread_local);
	get_accessors(*address_space)->access_mem = access_memory;
	library.address_space = *address_space;
	take_key_for_cache();
	library.is_ready = true;
	return NULL;
}

bool libunwind_is_ready(void)
{
	return library.is_ready;
}

void libunwind_note_fork(void)
{
	if (!library.has_noted_fork || *library.has_noted_fork)
		return;
	*library.has_noted_fork = true;
	if (!library.lock_users)
		return;
	/* A thread that is gone may have left its data half changed. The thread that forked still takes a lock when it
	 * ends, to give its cache back. */
	library.is_ready = false;
	library.lock_users = 0;
	for (size_t i = 0; i < MAX_LOCKS && library.locks[i]; i++)
		memset(library.locks[i], 0, sizeof(pthread_mutex_t));
}

void libunwind_note_unload(struct address_range range)
{
	if (!library.is_ready)
		return;
	unloaded_ranges_add(&unloaded, range);
	library.flush_cache(library.address_space, 0, 0);
}

/* Many times slower than unw_backtrace, but every read is checked, and no cache is used that cannot be flushed. */
static NOINLINE size_t step_through(void **addresses, size_t limit)
{
	ucontext_t context = { 0 };
	unw_cursor_t cursor;
	size_t count = 0;
	/* libunwind's own way to get these is a function on some processors, and a macro on others. */
	uintptr_t registers[REGISTER_COUNT] = { 0 };
	registers_capture(registers);
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		memcpy((char *)&context + machine_context_offset(i), &registers[i], sizeof *registers);
	if (library.init_local(&cursor, (unw_context_t *)&context) == 0)
		while (count < limit && library.step(&cursor) > 0)
			library.get_register(&cursor, UNW_REG_IP, (unw_word_t *)&addresses[count++]);
	return count;
}

static void ask_libunwind(void *argument)
{
	struct libunwind_room *room = argument;
	room->count = room->avoids_cache ? step_through(room->addresses, ARRAY_LENGTH(room->addresses))
					 : (size_t)library.backtrace(room->addresses, ARRAY_LENGTH(room->addresses));
	libunwind_align_addresses(room->addresses, room->count);
}

/* The table of steps starts afresh when it grows, so it may lack those of frames that a walk has only confirmed. */
static enum step_type step_type_at(struct walk *walk, size_t depth)
{
	uintptr_t address = walk_frame_at(walk, depth)->address;
	return step_table_find(walk->tables->steps, address).type ?: walk_learn_step(walk, address).type;
}

static bool may_switch_stacks(enum step_type type)
{
	return type == STEP_SIGNAL || step_has_link((union step){ .type = type });
}

static bool walk_is_on_thread_stack(struct walk *walk)
{
	size_t depth = walk->kept_count + walk->fresh_count;
	struct libunwind_room *room = walk->libunwind_room;
	uintptr_t outermost = walk_frame_at(walk, 1)->sp;
	if (!walk->known_count || !stack_reader_is_own(&walk->reader, outermost) ||
	    step_type_at(walk, 1) != STEP_OUTERMOST)
		return false;
	/* Frames on one stack lie close together, and a signal's frame has all the registers. A link may be short. */
	size_t least_bytes = walk->tables->has_links ? 0 : sizeof(mcontext_t);
	for (size_t i = 2; i <= depth; i++)
		if (walk_frame_at(walk, i - 1)->sp - walk_frame_at(walk, i)->sp >= least_bytes &&
		    may_switch_stacks(step_type_at(walk, i)))
			return false;
	if (!stack_reader_is_own(&walk->reader, room->highest_frame) || outermost > room->highest_frame)
		room->highest_frame = outermost;
	return outermost == room->highest_frame;
}

static void ask_with_enough_stack(struct walk *walk, struct libunwind_room *room, const struct call_frame *frame)
{
	enum { STACK_ALIGNMENT = 16 };
	bool is_aligned = call_frame_sp(frame) % STACK_ALIGNMENT == 0;
	/* A signal stack or a coroutine may be carved out of the thread's own stack, but then it does not end as that
	 * does, or only by way of a switch. */
	if (is_aligned && stack_reader_is_own(&walk->reader, (uintptr_t)frame - STACK_BYTES / 2) &&
	    walk_is_on_thread_stack(walk)) {
		if (readable_span((uintptr_t)frame, walk->known_end))
			walked = (struct address_range){ (uintptr_t)frame, walk->known_end - (sizeof(uintptr_t) - 1) };
		ask_libunwind(room);
		walked.end = walked.start;
		is_replacing_cache &= room->avoids_cache;
		return;
	}
	uint64_t all = UINT64_MAX, previous;
	if (SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &all, &previous, sizeof all) < 0)
		return;
	machine_call_on_stack(room, ask_libunwind, room->stack + sizeof room->stack);
	SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &previous, NULL, sizeof previous);
}

/* Puts the addresses in our form, and makes sure that the collector knows their modules. */
static bool adopt(struct walk *walk, void *const *addresses, size_t count)
{
	walk->kept_count = walk->known_count = walk->fresh_count = 0;
	bool follows_signal = false;
	for (size_t i = 0; i < count; i++) {
		if (i == WIRE_MAX_FRAMES - 1) {
			walk_cut(walk);
			break;
		}
		uintptr_t address = (uintptr_t)addresses[i] + follows_signal;
		union step step = step_table_find(walk->tables->steps, address);
		if (step.type == STEP_UNKNOWN && (step = walk_learn_step(walk, address)).type == STEP_UNKNOWN)
			return false;
		struct walk_frame *frame = &walk->fresh[walk->fresh_count++];
		*frame = (struct walk_frame){ UINTPTR_MAX, address, .step = step };
		follows_signal = step.type == STEP_SIGNAL;
	}
	return true;
}

/* Only our own walker has the unwind rules of a trampoline, in which a signal may have arrived. */
static bool passes_trampoline(struct walk *walk, size_t depth)
{
	for (; depth; depth--)
		if (patched_origin(walk_frame_at(walk, depth)->address) != walk_frame_at(walk, depth)->address)
			return true;
	return false;
}

/* Whether our stack is longer, or is the only one that gets to the start of the thread or goes on beyond the limit. */
static bool has_lost_its_way(struct walk *walk, enum step_type our_last_step, void *const *theirs, size_t count)
{
	if (!MACHINE_LIBUNWIND_IS_FRAGILE)
		return false;
	bool is_whole = our_last_step == STEP_OUTERMOST || walk->fresh_count == WIRE_MAX_FRAMES;
	return count < walk->kept_count + walk->fresh_count ||
	       (is_whole && (uintptr_t)theirs[count - 1] != walk_frame_at(walk, 1)->address);
}

/* libunwind cannot get through musl, which has no tables, and finds those without a header only by opening files. */
static bool passes_missing_tables(struct walk *walk)
{
	for (size_t depth = walk->kept_count + walk->fresh_count; depth > 1; depth--) {
		uintptr_t address = walk_frame_at(walk, depth)->address - 1;
		const struct known_module *module = walk_find_module(walk, address);
		if ((module && module->tables.first_entry) || (LIBC_IS_MUSL && missing_tables_is_in_musl(address)))
			return true;
	}
	return false;
}

/* libunwind takes any frame with the mark of a signal's for the kernel's, and goes on with what it finds there. */
static bool passes_false_signal_marks(struct walk *walk)
{
	for (size_t depth = walk->kept_count + walk->fresh_count; depth; depth--) {
		const struct known_module *module = walk_find_module(walk, walk_frame_at(walk, depth)->address - 1);
		if (module && module->has_false_signal_marks)
			return true;
	}
	return false;
}

bool libunwind_correct(struct walk *walk, const struct call_frame *frame)
{
	/* libunwind cannot follow a call from Go. */
	if (walk->known_end == WALK_THROUGH_GO || (LIBC_IS_MUSL && passes_missing_tables(walk)) ||
	    (walk->tables->has_false_signal_marks && passes_false_signal_marks(walk)))
		return true;
	struct libunwind_room *room = walk->libunwind_room ?: system_allocate_for_good(sizeof *room);
	if (!(walk->libunwind_room = room))
		return true;
	size_t depth = walk->kept_count + walk->fresh_count;
	/* unw_backtrace checks an address only after a guess. Otherwise it trusts the tables, so they must have led us
	 * to a proper end. */
	uint16_t last = depth ? step_type_at(walk, 1) : STEP_UNKNOWN;
	bool leads_nowhere = last != STEP_OUTERMOST && last != STEP_GUESS && last != STEP_UNKNOWN;
	if (MACHINE_LIBUNWIND_IS_FRAGILE && leads_nowhere)
		return true;
	room->avoids_cache = library.cache_would_allocate || leads_nowhere;
	room->avoids_cache |= MACHINE_LIBUNWIND_IS_FRAGILE && !walk->known_count;
	room->avoids_cache |= is_replacing_cache;
	room->count = 0;
	for (size_t i = 1; unloaded.count && i <= depth; i++)
		room->avoids_cache |= unloaded_ranges_hold(&unloaded, walk_frame_at(walk, i)->address);
	ask_with_enough_stack(walk, room, frame);
	void **theirs = room->addresses, **end = theirs + room->count;
	while (theirs < end && (uintptr_t)*theirs != frame->return_address)
		theirs++;
	/* It may end with a number that is no address. What it finds beyond the function of musl's that starts a thread
	 * is a guess. */
	for (void **address = theirs; address < end; address++) {
		if ((uintptr_t)*address < MACHINE_MIN_PAGE_BYTES)
			end = address;
		else if (LIBC_IS_MUSL && missing_tables_is_in_musl((uintptr_t)*address))
			end = address + 1;
	}
	/* Where the two agree, as they nearly always do, ours has the stack as a change to the previous one already. */
	size_t count = end - theirs, equal = 0;
	while (equal < MIN(count, depth) && (uintptr_t)theirs[equal] == walk_frame_at(walk, depth - equal)->address)
		equal++;
	/* It also stops short at a frame that keeps its return address in a register. */
	bool adds_nothing = equal == count && (count == depth || last == STEP_OUTERMOST);
	return !count || adds_nothing || passes_trampoline(walk, depth) ||
	       has_lost_its_way(walk, last, theirs, count) || adopt(walk, theirs, count);
}

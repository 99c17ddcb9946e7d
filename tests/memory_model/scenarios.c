/* Each scenario runs the real library against the real merge. The stand-ins here are for what lies beyond those. */
#include "tests/memory_model/scenarios.h"

#include <stdlib.h>

#include "collector/drain/merge.h"
#include "preload/record/recorder.h"
#include "tests/memory_model/instrumentation.h"

static struct shared_file file;
static struct ledger ledger;
static struct sender *sender, other_sender;
static uint64_t taken_count;

enum attach_result __wrap_connection_open(struct connection *connection, UNUSED const char *session)
{
	connection->header = file.header;
	connection->extents[0] = file.bytes + wire_extent_offset(0);
	return ATTACH_OK;
}

void __wrap_hooks_resolve(void)
{
	image_find_loader();
}

void __wrap_entries_install(void)
{
}

void __wrap_redirect_to_hooks(void)
{
}

/* The records are frees of the blocks 1, 2, 3 and so on. */
bool ledger_take(UNUSED struct ledger *unused, struct record_stream *stream, const uint64_t *pause)
{
	const uint64_t *pos = stream->pos;
	for (; pos < pause &&
	       (stream->is_mixed || (wire_head_op(*pos) != WIRE_TICKET && wire_head_op(*pos) != WIRE_WRAP));
	     pos += 1 + wire_head_more_words(*pos))
		if (wire_head_op(*pos) == WIRE_FREE && wire_head_value(*pos) != ++taken_count)
			model_fail("a record is taken out of order");
	stream->pos = pos;
	return true;
}

struct ledger_thread *ledger_thread(UNUSED struct ledger *unused, UNUSED uint32_t lane)
{
	static struct ledger_thread thread;
	return &thread;
}

void ledger_settle(UNUSED struct ledger *unused)
{
}

void ledger_update_generated_code(UNUSED struct ledger *unused, UNUSED bool is_last)
{
}

void module_files_forget_maps(UNUSED struct module_files *files)
{
}

long __wrap_syscall(long number, long a, long b, long c)
{
	return model_syscall(number, a, b, c, 0, 0, 0);
}

static void free_block(uintptr_t block)
{
	static const struct hook hook;
	struct thread *thread = recorder_thread();
	if (thread)
		recorder_note_release(thread, &hook, (void *)block, WIRE_FREE, CALL_FRAME);
	__asm__ volatile("" ::: "memory");
}

static void start_recording(void)
{
	struct error err;
	if (!shared_file_init_unshared(&file, &err))
		abort();
	file.header->owner = 1;
	if (recording_attach("session") != ATTACH_OK || !(sender = recorder_enter(CALL_FRAME)))
		abort();
	/* After an attach, frees would never take the quickest way. */
	sender->loader = image_loader;
	sender_release(sender);
}

static void take_round(struct merge *merge)
{
	merge_round(merge);
	if (merge->malformed)
		model_fail("a lane seems malformed");
}

/* An allocator hands a block from one thread to another with no more than release and acquire. */
static _Atomic unsigned turn;

static void free_first_and_third(void)
{
	free_block(1);
	atomic_store_explicit(&turn, 1, memory_order_release);
	model_wake(&turn);
	while (atomic_load_explicit(&turn, memory_order_acquire) != 2)
		model_wait(&turn, 1);
	free_block(3);
}

static void join_and_free_second(void)
{
	while (atomic_load_explicit(&turn, memory_order_acquire) != 1)
		model_wait(&turn, 0);
	connection_open_lane(&sender->recording->connection, 1, &other_sender.lane);
	sender_send_value(&other_sender, WIRE_FREE, 2);
	atomic_store_explicit(&turn, 2, memory_order_release);
	model_wake(&turn);
}

static void take_two_rounds(void)
{
	struct merge merge = { .file = &file, .ledger = &ledger };
	take_round(&merge);
	take_round(&merge);
	merge_deinit(&merge);
}

const struct scenario *scenario_of_tickets(void)
{
	static const struct scenario scenario = { { free_first_and_third, join_and_free_second, take_two_rounds }, 2 };
	start_recording();
	return &scenario;
}

enum { TINY_LANE_BYTES = 64, RECORDS_TO_OVERFILL = 4 };

static void overfill_lane(void)
{
	for (uintptr_t block = 1; block <= RECORDS_TO_OVERFILL; block++)
		sender_send(sender, WIRE_FREE, block, &(uint64_t){ 0 }, sizeof(uint64_t));
	sender_wait(sender);
}

/* As drain_job.c does, but that it has no ticks to fall back on. */
static void take_and_sleep(void)
{
	struct merge merge = { .file = &file, .ledger = &ledger };
	merge_set_goal(&merge);
	merge.lanes.items[0].length = TINY_LANE_BYTES;
	for (take_round(&merge); taken_count < RECORDS_TO_OVERFILL; take_round(&merge)) {
		file.header->asleep = 1;
		if (!merge.has_backlog && !merge_is_wanted(&merge))
			model_wait(&file.header->asleep, 1);
		file.header->asleep = 0;
	}
	merge_deinit(&merge);
}

const struct scenario *scenario_of_full_lane(void)
{
	static const struct scenario scenario = { { overfill_lane, take_and_sleep }, 2 };
	start_recording();
	sender->lane.bytes = TINY_LANE_BYTES;
	sender->lane.limit = sender->lane.cursor;
	return &scenario;
}

static struct sender third_sender;

/* The second record needs a lap of its own. Only its first word is used. */
static void begin_two_laps(struct sender *of)
{
	sender_send_value(of, WIRE_UNMAP, 0);
	uint64_t *record = sender_begin(of, WIRE_BUFFER_BYTES / sizeof *record - 2);
	*record = wire_head(WIRE_UNMAP, 0, 0);
	lane_commit(&of->lane, record + 1);
}

static void leave_buffer(void)
{
	begin_two_laps(&other_sender);
}

static void reuse_buffer(void)
{
	begin_two_laps(&third_sender);
}

const struct scenario *scenario_of_pool(void)
{
	static const struct scenario scenario = { { leave_buffer, take_two_rounds, reuse_buffer }, 2 };
	start_recording();
	connection_open_lane(&sender->recording->connection, 1, &other_sender.lane);
	connection_open_lane(&sender->recording->connection, 2, &third_sender.lane);
	return &scenario;
}

static void use_hooks(void)
{
	free_block(1);
	recorder_note(WIRE_FREE, 2, NULL, 0);
	free_block(3);
}

static void close_and_notice(void)
{
	bool in_own_process;
	shared_file_close(&file);
	shared_file_empty(&file);
	recording_is_open(&in_own_process);
}

const struct scenario *scenario_of_detach(void)
{
	static const struct scenario scenario = { { use_hooks, close_and_notice }, 3 };
	start_recording();
	return &scenario;
}

static struct call_frame hook_frame = { .return_address = 1 }, other_frame = { .return_address = 2 };

/* The kernel's load has no ordering of its own. */
enum system_access __wrap_system_copy(UNUSED long tid, void *to, uintptr_t from, UNUSED size_t bytes)
{
	*(uintptr_t *)to = __atomic_load_n((uintptr_t *)from, __ATOMIC_RELAXED);
	return SYSTEM_READABLE;
}

static void leave_and_reuse_stack(void)
{
	sender_send_value(sender, WIRE_FREE, 1);
	sender_release(sender);
	__atomic_store_n(&hook_frame.return_address, 0, __ATOMIC_RELAXED);
}

static void take_over(void)
{
	if (sender_claim_if_abandoned(sender, &other_frame, 0))
		model_fail("a sender is taken from a hook that has not abandoned it");
}

const struct scenario *scenario_of_abandoned_claim(void)
{
	static const struct scenario scenario = { { leave_and_reuse_stack, take_over }, 4 };
	start_recording();
	sender_claim(sender, &hook_frame);
	return &scenario;
}

const void *scenario_variable(enum variable variable)
{
	const struct wire_lane *lane = sender->lane.positions;
	const void *const addresses[] = {
		[HEAD] = &lane->head,
		[TAIL] = &lane->tail,
		[WAITING] = &lane->waiting,
		[ASLEEP] = &file.header->asleep,
		[CLAIM] = &sender->claim,
		[EPOCH] = &current_epoch,
		[POOL] = shared_file_buffer_pool(&file)->ids,
	};
	return addresses[variable];
}

/* Reads the head and the definitions of one recording into tables: its strings, addresses, stacks and allocation
 * infos. Every id in the tables has been checked, so users may index with them freely. Events are left to the caller.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/memory.h"
#include "common/base/pair_map.h"
#include "common/format/file_format.h"
#include "common/format/packed_definitions.h"
#include "common/format/record.h"

/* No block or mapping is larger, which keeps sums far from overflow. */
#define BLOCK_LIMIT_BYTES (UINT64_C(1) << 48)
#define TIME_LIMIT_MS (UINT64_C(1) << 44)
#define DEFINITION_LIMIT (UINT32_C(1) << 28)

struct code_address {
	uint64_t address;
	uint32_t module;        /* The string id of its module's path. */
	uint32_t loaded_module; /* The position in `modules` plus 1, or 0 if no module record covers it. */
	uint32_t first_location, location_count; /* Innermost first. */
};

/* What all allocations of one size, from one stack and thread, have in common. */
struct allocation_info {
	uint64_t bytes : 55;
	uint64_t sampled : 1;
	uint64_t entry : 8; /* An allocator_entry. */
	uint32_t trace, thread;
};

/* When sampling, one sample of `size` stands for its info's `bytes` and for `weight`. */
struct sampling {
	uint64_t size, weight;
};

struct loaded_module {
	uint64_t start, end, bias;
	uint32_t path;
	uint32_t earlier; /* The position plus 1 of the previous module with this path. */
	uint8_t build_id[FILE_BUILD_ID_LIMIT_BYTES], build_id_bytes;
};

/* Another symbol at the address of a function. */
struct alias {
	uint32_t function; /* A string id. */
	char *name;
};

struct remark {
	char *text;
	bool missing;
};

/* Where a file belongs in its run. All is 0 in a file that does not say. */
struct run_place {
	uint64_t run_id, run_unix_ms;
	uint64_t start_ms;          /* The file's time 0, on the run's clock. */
	uint64_t recording, parent; /* They count from 1 within the run. */
	uint64_t part;              /* It counts from 1 within the recording, and is 0 without rotation. */
	uint64_t gap_ms;            /* How much of the time before `start_ms` could not be written. */
};

/* Arrays are indexed by id: where ids count from 1, item 0 stands for none. */
struct record_reader {
	uint64_t kde_version;    /* 0 until the first line is read. */
	uint64_t format_version; /* 0 in KDE's files. */
	uint64_t page_bytes, pid, parent_pid, started_unix_ms, sample_bytes;
	struct run_place place;
	bool is_carrying; /* The events so far only restate what was live when this part began. */
	bool attached, raw;
	bool inside_command; /* KDE writes the newlines of a command line as they are. */
	bool ignored;        /* The latest record is not to be counted. */
	bool has_memory_record;
	uint64_t flawed_records; /* Those that were excused. */
	struct error first_flaw;
	struct buffer command, string_bytes;
	ARRAY(size_t) string_offsets;
	ARRAY(struct source_location) locations;
	ARRAY(struct code_address) addresses;
	/* The nodes of the call tree, each as its parent. The reader only writes those, so its owner may replace them.
	 */
	ARRAY(int32_t) traces;
	/* These two go by the traces' count, not their own. */
	ARRAY(uint32_t) trace_addresses; /* Of the traces from `first_addressed_trace` on. */
	ARRAY(uint16_t) trace_depths;    /* In frames, inlined ones included. */
	size_t first_addressed_trace;
	size_t trace_frames, remark_bytes;
	ARRAY(struct allocation_info) infos;
	ARRAY(struct sampling) samplings; /* Beside `infos`, up to the last that is sampled. */
	/* The infos from `first_plain_id` on follow those that have moved, whose indices plus 1 are in `moved_indices`.
	 */
	uint64_t first_plain_id;
	ARRAY(uint64_t) moved_ids;
	struct pair_map moved_indices;
	ARRAY(struct loaded_module) modules;
	struct pair_map latest_modules; /* Positions plus 1, by path. */
	enum allocator_entry entry;     /* Of the allocation infos that follow. */
	ARRAY(struct alias) aliases;
	ARRAY(char *) suppressions;
	ARRAY(struct remark) remarks;
};

void record_reader_init(struct record_reader *reader);
void record_reader_deinit(struct record_reader *reader);

/* Releases the traces early. No record may be taken afterwards. */
void record_reader_drop_traces(struct record_reader *reader);

/* Makes room by forgetting the addresses of the traces before this one, if that pays. */
void record_reader_forget_addresses(struct record_reader *reader, size_t first_needed_trace);

/* Takes the next record, and refuses or excuses one that is malformed or unknown. If `ignored` is set afterwards, the
 * line was unusable, or part of the command line, whatever it looked like. */
bool record_reader_take(struct record_reader *reader, const struct record *record, struct error *err);

/* A shortcut for the commonest definition: takes the sound traces that a run of whole lines starts with, if any. */
bool record_reader_take_traces(struct record_reader *reader, struct cursor *run);

/* Likewise for allocation infos. */
bool record_reader_take_infos(struct record_reader *reader, struct cursor *run);

/* Takes all of the definitions as if they were records. If one of them is not sound, takes none and returns false. */
bool record_reader_take_packed(struct record_reader *reader, const struct definition_unpacker *packed);

/* KDE's reader passes over what it cannot use, and other tools that write its format rely on that. So a fault in such a
 * file is counted, for a warning, and this returns true. In our own files it is an error. */
bool record_reader_excuse(struct record_reader *reader, const char *fault, struct cursor line, struct error *err);

ALWAYS_INLINE uint32_t record_reader_trace_address(const struct record_reader *reader, size_t trace)
{
	return reader->trace_addresses.items[trace - reader->first_addressed_trace];
}

/* Where an info is in `infos`: at its id, unless the caller has moved some. Past the end for an id that is not valid.
 */
ALWAYS_INLINE uint64_t record_reader_info_index(const struct record_reader *reader, uint64_t id)
{
	if (LIKELY(id >= reader->first_plain_id))
		return id - reader->first_plain_id + reader->moved_ids.count;
	return (uint64_t)pair_map_get(&reader->moved_indices, id, 0) - 1;
}

static inline struct sampling record_reader_sampling(const struct record_reader *reader, size_t info_index)
{
	const struct allocation_info *info = &reader->infos.items[info_index];
	return info->sampled ? reader->samplings.items[info_index] : (struct sampling){ info->bytes, FILE_WEIGHT_UNIT };
}

/* Notes that of the first `count` infos, only those at the indices in `kept` stay. The caller closes the gaps. */
void record_reader_move_infos(struct record_reader *reader, const uint32_t *kept, size_t kept_count, size_t count);

/* Valid until the next record is taken. */
static inline const char *record_reader_string(const struct record_reader *reader, uint32_t id)
{
	return reader->string_bytes.bytes + reader->string_offsets.items[id];
}

/* The address as an offset in its module's file, or as it is if the module is not known. */
static inline uint64_t record_reader_offset(const struct record_reader *reader, const struct code_address *code)
{
	return code->address - (code->loaded_module ? reader->modules.items[code->loaded_module - 1].bias : 0);
}

/* The FIFO transport: what a profiled process and the collector say to each other without a socket or a shared mapping.
 * The records are those of wire.h, and WIRE_VERSION covers this file too. The collector trusts none of it.
 *
 * A run has a folder that only its user can enter. A process makes three FIFOs there, and names them in a greeting:
 *
 * - Events: packets of records from all its threads, in the order in which they happened.
 * - Replies: the welcome, and then fifo_reply messages. The collector ends the recording by closing this one.
 * - The window. A write for every event would cost more than all the rest, so records gather in a batch. The process
 *   puts the batch's pages into this FIFO with vmsplice, which lends them rather than copying them. Nobody ever takes
 * them out, so the collector can see the batch at any time, even after a SIGKILL. Where that cannot be had, there is no
 * batch. */
#pragma once

#include "common/protocol/wire.h"

/* The folder is at the session's path with this added. */
#define FIFO_FOLDER_SUFFIX ".d"
#define FIFO_GREETING_NAME "greeting"

enum fifo_role { FIFO_EVENTS, FIFO_REPLIES, FIFO_WINDOW, FIFO_ROLE_COUNT };

/* Why a process uses this transport. */
enum fifo_reason { FIFO_ASKED, FIFO_NO_SOCKET, FIFO_NO_ROOM, FIFO_NO_SHARED_FILE, FIFO_MLOCKALL };

/* The process holds an fcntl lock on its FIFO of events, from which the kernel tells the collector its pid. */
struct fifo_hello {
	struct wire_hello hello;
	uint32_t reason; /* With FIFO_MLOCKALL, it goes on with the recording that it had in shared memory. */
	uint64_t id;     /* Its FIFOs are named by this in hexadecimal, with their role's number after it. */
};

struct fifo_welcome {
	uint32_t result, flags;
	uint64_t sample_bytes;
	uint32_t plan_bytes; /* So many bytes of plans follow. */
	bool sees_window;
	char library_path[WIRE_PATH_BYTES];
};

struct fifo_reply {
	enum {
		FIFO_TAKEN,        /* Value: the `request` of a packet, up to which all has been accounted for. */
		FIFO_SAMPLE_FREED, /* Value: a slot of the sample filter, to be counted down. */
	} type;
	uint32_t value;
};

/* Pieces follow, each a word from fifo_piece() and then whole records of one lane. */
struct fifo_packet {
	uint64_t words;
	uint64_t batch_start, batch_end; /* The positions of the first words, which are from the batch. */
	uint64_t request;                /* Unless 0, the process waits for FIFO_TAKEN. */
	uint64_t stop_cause, children_started, missed_calls; /* As in the wire_header. */
};

enum {
	FIFO_PIECE_WORDS = 1536,
	FIFO_HEADER_BYTES = 4096,
	FIFO_BATCH_WORDS = 7 * FIFO_HEADER_BYTES / sizeof(uint64_t),
	FIFO_WINDOW_MARK = 0x77696e64
};

struct fifo_window {
	struct wire_header header;
	uint32_t mark; /* Set after the pages were lent. A collector that sees it knows that they were not copied. */
	/* The position after the batch's last piece, stored with release ordering. Positions count words, and each
	 * batch starts at a multiple of FIFO_BATCH_WORDS and never quite fills up. A batch is sent before it is
	 * overwritten. */
	_Atomic uint64_t end;
	_Alignas(FIFO_HEADER_BYTES) uint64_t words[FIFO_BATCH_WORDS];
};

static inline uint64_t fifo_piece(uint32_t lane, size_t words)
{
	return (uint64_t)lane << 32 | words;
}

enum { FIFO_NAME_BYTES = 18 };

static inline void fifo_name(char name[FIFO_NAME_BYTES], uint64_t id, enum fifo_role role)
{
	for (int i = 0; i < 16; i++)
		name[i] = "0123456789abcdef"[id >> (60 - 4 * i) & 15];
	name[16] = (char)('0' + role);
	name[17] = '\0';
}

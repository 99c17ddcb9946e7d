/* Starts and drives a player: the separate process that makes the recorded calls against one allocator. */
#pragma once

#include <sys/types.h>

#include "analyze/replay/allocator.h"
#include "analyze/replay/mailbox.h"

struct player {
	struct mailbox *mailbox;
	pid_t pid;
	int mailbox_fd, socket_fd;
};

#define PLAYER_NONE ((struct player){ .mailbox_fd = -1, .socket_fd = -1 })

/* Makes the mailbox, for the caller to fill in before the start. */
bool player_init(struct player *player, enum player_job job, struct error *err);

/* Lets the process exit, and waits for that. */
void player_deinit(struct player *player);

/* Returns once the process is ready, or has done its probe. Without an allocator nothing is preloaded. */
bool player_start(struct player *player, const struct allocator *allocator, struct error *err);

/* Has the mailbox's batch played. */
bool player_play(struct player *player, struct error *err);

/* Resident bytes, less those backed by files: code is no cost of a pattern of calls. */
struct resident {
	uint64_t now_bytes, highest_bytes;
};

bool player_read_resident(const struct player *player, struct resident *resident, struct error *err);

/* Sends profiles to Pyroscope in order, one at a time, and tries again where that may help. It never blocks outside
 * pusher_wait(). For one thread. */
#pragma once

#include <poll.h>

#include "analyze/fleet/ingest.h"
#include "analyze/fleet/push_queue.h"

enum { PUSHER_ANSWER_BYTES = 240 };

/* It must not move while in use. */
struct pusher {
	struct ingest ingest;
	struct pprof_limits limits; /* For the next profile. They shrink if the server finds one too large. */
	struct push_queue queue;
	CURLM *transfers;
	CURL *request;
	struct curl_slist *headers; /* Set while the first of the queue is being sent. */
	char answer[PUSHER_ANSWER_BYTES], curl_error[CURL_ERROR_SIZE];
	uint64_t retry_at_ms, backoff_ms;
	long failure; /* The HTTP status, or the negated CURLcode, that was told last; 0 after a success. */
	bool has_delivered, lost_latest;
};

/* Uses no network. Release it whether or not this succeeds; one that is zeroed may be released too. */
bool pusher_init(struct pusher *pusher, const struct export_options *options, struct error *err);
void pusher_deinit(struct pusher *pusher);

/* Takes over the body. The name must have been chosen. */
void pusher_add(struct pusher *pusher, const struct queued_profile *profile);

/* Like poll(), but it sends meanwhile, and may return early. The caller must look at its descriptors itself. */
void pusher_wait(struct pusher *pusher, const struct pollfd *sources, size_t count, int timeout_ms);

/* Sends what is queued, for no longer than the time, and only until the descriptor is readable. That may be -1. */
void pusher_drain(struct pusher *pusher, uint64_t patience_ms, int stop_fd);

/* Drops what is queued. Returns whether the latest profile has arrived. */
bool pusher_give_up(struct pusher *pusher);

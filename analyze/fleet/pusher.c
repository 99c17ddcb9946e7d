#include "analyze/fleet/pusher.h"

#include "analyze/fleet/messages.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/protocol/export.h"

enum { FIRST_BACKOFF_MS = 500, LONGEST_BACKOFF_MS = 60000, LONGEST_RETRY_AFTER_S = 300, TIMEOUT_MS = 10000 };
/* A profile that the server keeps refusing must not hold up the others for ever. */
enum { REFUSAL_LIMIT = 10 };
/* Pyroscope refuses what is more than an hour old. */
enum { AGE_LIMIT_MS = 59 * 60 * 1000 };
enum { SOURCE_LIMIT = 4, SMALLEST_SHRUNK_BYTES = 16000 };

static size_t take_answer(const char *bytes, UNUSED size_t one, size_t length, void *context)
{
	struct pusher *pusher = context;
	strncat(pusher->answer, bytes, MIN(length, sizeof pusher->answer - 1 - strlen(pusher->answer)));
	return length;
}

/* The tarball's libcurl does not know where this system keeps its certificates. Returns NULL if the default will do. */
static const char *find_system_certificates(CURL *request)
{
	static const char *const usual_paths[] = { "/etc/ssl/certs/ca-certificates.crt",
						   "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
						   "/etc/ssl/cert.pem" };
	char *default_path = NULL;
#if CURL_AT_LEAST_VERSION(7, 84, 0)
	curl_easy_getinfo(request, CURLINFO_CAINFO, &default_path);
#else
	(void)request;
#endif
	for (size_t i = 0; i < ARRAY_LENGTH(usual_paths) && default_path && access(default_path, F_OK) != 0; i++)
		if (access(usual_paths[i], R_OK) == 0)
			return usual_paths[i];
	return NULL;
}

/* libcurl's defaults verify the server's certificate and name, and follow no redirection. */
bool pusher_init(struct pusher *pusher, const struct export_options *options, struct error *err)
{
	*pusher = (struct pusher){ .limits = options->limits };
	if (!ingest_init(&pusher->ingest, options, err))
		return false;
	CURL *request = pusher->request = curl_easy_init();
	if (!request || !(pusher->transfers = curl_multi_init()))
		return fail(err, "cannot start libcurl");
	curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(request, CURLOPT_TIMEOUT_MS, (long)TIMEOUT_MS);
	curl_easy_setopt(request, CURLOPT_USERAGENT, "heaptrack-export/" HEAPTRACK_VERSION);
	curl_easy_setopt(request, CURLOPT_ERRORBUFFER, pusher->curl_error);
	curl_easy_setopt(request, CURLOPT_WRITEFUNCTION, take_answer);
	curl_easy_setopt(request, CURLOPT_WRITEDATA, pusher);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	/* Otherwise giving up on a request waits for a name server that does not answer. */
	curl_easy_setopt(request, CURLOPT_QUICK_EXIT, 1L);
#endif
	const char *ca_path = options->ca_path ?: find_system_certificates(request);
	if (ca_path) {
		curl_easy_setopt(request, CURLOPT_CAINFO, ca_path);
		curl_easy_setopt(request, CURLOPT_CAPATH, NULL);
	}
	srandom(monotonic_ns() ^ getpid());
	return true;
}

static void end_request(struct pusher *pusher)
{
	if (pusher->headers)
		curl_multi_remove_handle(pusher->transfers, pusher->request);
	curl_slist_free_all(TAKE(pusher->headers));
}

void pusher_deinit(struct pusher *pusher)
{
	end_request(pusher);
	curl_easy_cleanup(pusher->request);
	curl_multi_cleanup(pusher->transfers);
	push_queue_deinit(&pusher->queue);
	ingest_deinit(&pusher->ingest);
}

void pusher_add(struct pusher *pusher, const struct queued_profile *profile)
{
	push_queue_add(&pusher->queue, profile, pusher->headers != NULL);
}

static void drop_first(struct pusher *pusher, const char *reason)
{
	push_queue_drop(&pusher->queue, 0, reason);
	pusher->lost_latest = true;
}

static void start_request(struct pusher *pusher)
{
	struct push_queue *queue = &pusher->queue;
	while (queue->profiles.count && queue->profiles.items[0].interval.from_unix_ms + AGE_LIMIT_MS < unix_time_ms())
		drop_first(pusher, "the server takes nothing that is more than an hour old");
	if (!queue->profiles.count)
		return;
	const struct queued_profile *profile = &queue->profiles.items[0];
	char *url = ingest_url(&pusher->ingest, profile->interval.from_unix_ms, profile->interval.until_unix_ms);
	pusher->headers = ingest_headers(&pusher->ingest);
	*pusher->answer = *pusher->curl_error = '\0';
	curl_easy_setopt(pusher->request, CURLOPT_URL, url);
	curl_easy_setopt(pusher->request, CURLOPT_HTTPHEADER, pusher->headers);
	curl_easy_setopt(pusher->request, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)profile->body.length);
	curl_easy_setopt(pusher->request, CURLOPT_POSTFIELDS, profile->body.bytes);
	curl_free(url);
	if (curl_multi_add_handle(pusher->transfers, pusher->request) != CURLM_OK)
		out_of_memory();
}

static const char *remedy_for(long failure)
{
	if (failure == -CURLE_PEER_FAILED_VERIFICATION)
		return "; name a private authority's certificate with --ca-file";
	if (failure == 401 || failure == 403)
		return "; check --tenant, and --credentials or $" EXPORT_CREDENTIALS_VARIABLE;
	if (failure == 404 || failure == 405)
		return "; check that the URL is Pyroscope's";
	if (failure == 413)
		return "; later profiles are made smaller, as by --max-size";
	return failure >= 300 && failure < 400 ? "; redirections are not followed, so give the final URL" : "";
}

static void describe_failure(struct pusher *pusher, long failure, struct error *description)
{
	char *answer = pusher->answer;
	answer[strcspn(answer, "\r\n")] = '\0';
	bool shows_answer = *answer && *answer != '<' && !credentials_appear_in(&pusher->ingest.credentials, answer);
	if (failure < 0)
		error_set(description, "cannot push to %s: %s%s", pusher->ingest.shown_url,
			  *pusher->curl_error ? pusher->curl_error : curl_easy_strerror(-failure), remedy_for(failure));
	else
		error_set(description, "%s answered %ld%s%s%s%s", pusher->ingest.shown_url, failure,
			  shows_answer ? " (" : "", shows_answer ? answer : "", shows_answer ? ")" : "",
			  remedy_for(failure));
}

/* The random part keeps a whole fleet from coming back at one moment. */
static void back_off(struct pusher *pusher)
{
	curl_off_t asked_s = 0;
	curl_easy_getinfo(pusher->request, CURLINFO_RETRY_AFTER, &asked_s);
	pusher->backoff_ms = MIN(MAX(pusher->backoff_ms * 2, FIRST_BACKOFF_MS), LONGEST_BACKOFF_MS);
	uint64_t asked_ms = MIN(MAX(asked_s, 0), LONGEST_RETRY_AFTER_S) * 1000;
	pusher->retry_at_ms = monotonic_ms() + MAX(pusher->backoff_ms, asked_ms) + random() % (pusher->backoff_ms / 4);
}

/* The limit is halved from the size of the refused profile, which gzip keeps in its last four bytes. */
static void shrink_limit(struct pusher *pusher, const struct buffer *body)
{
	uint32_t size;
	memcpy(&size, body->bytes + body->length - sizeof size, sizeof size);
	pusher->limits.bytes = MIN(pusher->limits.bytes, MAX(le32toh(size) / 2, SMALLEST_SHRUNK_BYTES));
}

static void take_failure(struct pusher *pusher, long failure)
{
	struct queued_profile *profile = &pusher->queue.profiles.items[0];
	struct error description;
	describe_failure(pusher, failure, &description);
	bool may_pass = failure < 0 || failure == 408 || failure == 429 || failure >= 500;
	if (failure == 413)
		shrink_limit(pusher, &profile->body);
	if (may_pass)
		back_off(pusher);
	if (!may_pass || (failure > 0 && ++profile->refusals > REFUSAL_LIMIT))
		drop_first(pusher, description.text);
	else if (failure != pusher->failure)
		say("%s; trying again", description.text);
	pusher->failure = failure;
}

static void take_success(struct pusher *pusher)
{
	push_queue_remove(&pusher->queue, 0);
	push_queue_report(&pusher->queue, true);
	if (pusher->failure || (!pusher->has_delivered && !pusher->ingest.options->quiet))
		say("pushing %s to %s%s", pusher->ingest.name, pusher->ingest.shown_url, pusher->failure ? " now" : "");
	pusher->has_delivered = true;
	pusher->lost_latest = false;
	pusher->failure = 0;
	pusher->backoff_ms = 0;
}

static void take_outcome(struct pusher *pusher, CURLcode result)
{
	long status = 0;
	curl_easy_getinfo(pusher->request, CURLINFO_RESPONSE_CODE, &status);
	end_request(pusher);
	/* A status counts even if the rest of the answer is lost: the profile must not be stored twice. */
	if (status >= 200 && status < 300)
		take_success(pusher);
	else
		take_failure(pusher, status >= 300 ? status : -(long)(result ?: CURLE_WEIRD_SERVER_REPLY));
}

void pusher_wait(struct pusher *pusher, const struct pollfd *sources, size_t count, int timeout_ms)
{
	uint64_t now_ms = monotonic_ms();
	if (!pusher->headers && now_ms >= pusher->retry_at_ms)
		start_request(pusher);
	else if (!pusher->headers)
		timeout_ms = (int)MIN((uint64_t)timeout_ms, pusher->retry_at_ms - now_ms);
	struct curl_waitfd waits[SOURCE_LIMIT];
	unsigned wait_count = 0;
	for (size_t i = 0; i < MIN(count, SOURCE_LIMIT); i++)
		if (sources[i].fd >= 0)
			waits[wait_count++] = (struct curl_waitfd){ sources[i].fd, CURL_WAIT_POLLIN, 0 };
	int left;
	curl_multi_poll(pusher->transfers, waits, wait_count, timeout_ms, NULL);
	curl_multi_perform(pusher->transfers, &left);
	const CURLMsg *message = curl_multi_info_read(pusher->transfers, &left);
	if (message && message->msg == CURLMSG_DONE)
		take_outcome(pusher, message->data.result);
	push_queue_report(&pusher->queue, false);
}

void pusher_drain(struct pusher *pusher, uint64_t patience_ms, int stop_fd)
{
	struct pollfd stop = { stop_fd, POLLIN, 0 };
	uint64_t now_ms = monotonic_ms(), end_ms = now_ms + patience_ms;
	pusher->retry_at_ms = pusher->backoff_ms = 0;
	while (pusher->queue.profiles.count && MAX(now_ms, pusher->retry_at_ms) < end_ms && poll(&stop, 1, 0) == 0) {
		pusher_wait(pusher, &stop, 1, (int)(end_ms - now_ms));
		now_ms = monotonic_ms();
	}
}

bool pusher_give_up(struct pusher *pusher)
{
	end_request(pusher);
	while (pusher->queue.profiles.count)
		drop_first(pusher, "the server had not taken them when it was time to exit");
	return !pusher->lost_latest;
}

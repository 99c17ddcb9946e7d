#include "analyze/fleet/ingest.h"

#include <inttypes.h>

#include "common/base/buffer.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/protocol/export.h"

#define KEY_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_."
#define NAME_LETTERS KEY_LETTERS "-/"
#define TENANT_LETTERS KEY_LETTERS "-!*'()"

/* Pyroscope allows a series 30 labels. It adds some of its own, and the samples have up to three. */
enum { LABEL_LIMIT = 20, LABEL_LIMIT_BYTES = 1024, NAME_LIMIT_BYTES = 150 };

static bool is_word_of(const char *text, const char *letters)
{
	return *text && !text[strspn(text, letters)] && strlen(text) <= NAME_LIMIT_BYTES;
}

/* The syntax of a name with its labels has no quoting. */
static bool check_label(const label_list *labels, size_t index, struct error *err)
{
	const char *label = labels->items[index];
	size_t key_length = strspn(label, KEY_LETTERS);
	if (!key_length || label[key_length] != '=' || (*label >= '0' && *label <= '9') || strncmp(label, "__", 2) == 0)
		return fail(
			err,
			"--label takes KEY=VALUE, not '%.100s'; a key has letters, digits, _ and ., and starts with "
			"neither a digit nor __",
			label);
	const char *value = label + key_length + 1;
	AUTO_FREE char *printable = escape_for_terminal(value);
	if (!*value || strpbrk(value, ",{}") || strcmp(value, printable) != 0 || strlen(label) > LABEL_LIMIT_BYTES)
		return fail(err, "the value of --label %.*s must be text of 1 to 1,000 bytes without commas or braces",
			    (int)MIN(key_length, 100), label);
	for (size_t i = 0; i < index; i++)
		if (strncmp(labels->items[i], label, key_length + 1) == 0)
			return fail(err, "--label %.*s is given twice", (int)key_length, label);
	return true;
}

static bool check_names(const struct export_options *options, struct error *err)
{
	if (options->service && !is_word_of(options->service, NAME_LETTERS))
		return fail(err, "--service takes up to 150 letters, digits and _.-/, not '%.200s'", options->service);
	if (options->tenant && !is_word_of(options->tenant, TENANT_LETTERS))
		return fail(err, "--tenant takes up to 150 letters, digits and _.-!*'(), not '%.200s'",
			    options->tenant);
	if (options->labels.count > LABEL_LIMIT)
		return fail(err, "--label may be given up to %d times, to keep within Pyroscope's limit", LABEL_LIMIT);
	for (size_t i = 0; i < options->labels.count; i++)
		if (!check_label(&options->labels, i, err))
			return false;
	return true;
}

/* Gives "" for a part that is absent. The caller frees it. */
static char *url_part(CURLU *url, CURLUPart part)
{
	char *text = NULL;
	curl_url_get(url, part, &text, 0);
	char *copy = must_strdup(text ?: "");
	curl_free(text);
	return copy;
}

/* The URL is not shown until it is known to hold no password. */
static bool parse_url(struct ingest *ingest, const char *text, struct error *err)
{
	if (!(ingest->url = curl_url()))
		out_of_memory();
	CURLUcode parsed = curl_url_set(ingest->url, CURLUPART_URL, text, 0);
	AUTO_FREE char *scheme = url_part(ingest->url, CURLUPART_SCHEME), *path = url_part(ingest->url, CURLUPART_PATH);
	AUTO_FREE char *user = url_part(ingest->url, CURLUPART_USER), *host = url_part(ingest->url, CURLUPART_HOST);
	AUTO_FREE char *password = url_part(ingest->url, CURLUPART_PASSWORD);
	AUTO_FREE char *port = url_part(ingest->url, CURLUPART_PORT);
	if (parsed != CURLUE_OK || (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0))
		return fail(err, "--push takes an http:// or https:// URL, such as http://pyroscope:4040");
	if (*user || *password)
		return fail(err, "every user can see the credentials in the URL of --push; give them in a file with "
				 "--credentials, or in $" EXPORT_CREDENTIALS_VARIABLE);
	size_t length = strlen(path), suffix = strlen("/ingest");
	while (length && path[length - 1] == '/')
		path[--length] = '\0';
	bool is_whole = length >= suffix && strcmp(path + length - suffix, "/ingest") == 0;
	AUTO_FREE char *whole_path = must_format("%s%s", path, is_whole ? "" : "/ingest");
	ingest->shown_url = must_format("%s://%s%s%s%s", scheme, host, *port ? ":" : "", port, whole_path);
	return curl_url_set(ingest->url, CURLUPART_PATH, whole_path, 0) == CURLUE_OK ||
	       fail(err, "the URL of --push has an unusable path");
}

bool ingest_init(struct ingest *ingest, const struct export_options *options, struct error *err)
{
	*ingest = (struct ingest){ .options = options };
	if (options->ca_path && access(options->ca_path, R_OK) != 0)
		return fail_errno(err, "cannot read the certificates in %s", options->ca_path);
	return credentials_init(&ingest->credentials, options->credentials_path, err) &&
	       parse_url(ingest, options->push_url, err) && check_names(options, err);
}

void ingest_deinit(struct ingest *ingest)
{
	curl_url_cleanup(ingest->url);
	free(ingest->shown_url);
	free(ingest->name);
	credentials_deinit(&ingest->credentials);
}

void ingest_choose_name(struct ingest *ingest, const char *program)
{
	if (ingest->name)
		return;
	const struct export_options *options = ingest->options;
	struct buffer name = { 0 };
	buffer_printf(&name, "%.*s", NAME_LIMIT_BYTES, options->service ?: *program ? program : "unknown");
	for (char *letter = name.bytes; *(letter += strspn(letter, NAME_LETTERS));)
		*letter = '_';
	buffer_printf(&name, "{");
	for (size_t i = 0; i < options->labels.count; i++)
		buffer_printf(&name, "%s%s", i ? "," : "", options->labels.items[i]);
	buffer_printf(&name, "}");
	ingest->name = name.bytes;
}

char *ingest_url(const struct ingest *ingest, uint64_t from_unix_ms, uint64_t until_unix_ms)
{
	CURLU *url = curl_url_dup(ingest->url);
	char *name = curl_easy_escape(NULL, ingest->name, 0), *text = NULL;
	if (!url || !name)
		out_of_memory();
	AUTO_FREE char *query = must_format("name=%s&from=%" PRIu64 "&until=%" PRIu64 "&format=pprof&spyName=heaptrack",
					    name, from_unix_ms / 1000, until_unix_ms / 1000);
	if (curl_url_set(url, CURLUPART_QUERY, query, CURLU_APPENDQUERY) != CURLUE_OK ||
	    curl_url_get(url, CURLUPART_URL, &text, 0) != CURLUE_OK)
		out_of_memory();
	curl_free(name);
	curl_url_cleanup(url);
	return text;
}

struct curl_slist *ingest_headers(struct ingest *ingest)
{
	credentials_refresh(&ingest->credentials);
	const char *tenant = ingest->options->tenant;
	AUTO_FREE char *tenant_header = tenant ? must_format("X-Scope-OrgID: %s", tenant) : NULL;
	const char *lines[] = { "Content-Type: application/octet-stream", "Expect:", tenant_header,
				ingest->credentials.header };
	struct curl_slist *headers = NULL;
	for (size_t i = 0; i < ARRAY_LENGTH(lines); i++)
		if (lines[i] && !(headers = curl_slist_append(headers, lines[i])))
			out_of_memory();
	return headers;
}

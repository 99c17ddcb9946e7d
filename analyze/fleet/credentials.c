#include "analyze/fleet/credentials.h"

#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/macros.h"
#include "common/protocol/export.h"

enum { LIMIT_BYTES = 16384, TELLING_BYTES = 6 };

static char *encode_base64(const char *text)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	size_t length = strlen(text);
	char *encoded = must_calloc(length / 3 + 2, 4), *out = encoded;
	for (size_t done = 0; done < length; done += 3) {
		unsigned group = 0;
		for (size_t i = 0; i < 3; i++)
			group = group << 8 | (done + i < length ? (unsigned char)text[done + i] : 0);
		for (size_t i = 0; i < 4; i++)
			*out++ = (char)(done + i <= length ? digits[group >> (18 - 6 * i) & 63] : '=');
	}
	return encoded;
}

static bool take_text(struct credentials *credentials, char *text, size_t length, const char *source, struct error *err)
{
	while (length && (text[length - 1] == '\n' || text[length - 1] == '\r'))
		text[--length] = '\0';
	const char *colon = strchr(text, ':');
	bool is_usable = length && length <= LIMIT_BYTES && (colon || !strchr(text, ' '));
	for (size_t i = 0; i < length; i++)
		is_usable &= (unsigned char)text[i] >= ' ' && text[i] != 0x7f;
	if (!is_usable)
		return fail(err, "%s must hold one line of up to 16 KiB: USER:PASSWORD, or a token", source);
	credentials_deinit(credentials);
	AUTO_FREE char *encoded = colon ? encode_base64(text) : NULL;
	credentials->header = must_format("Authorization: %s %s", colon ? "Basic" : "Bearer", encoded ?: text);
	credentials->secret = must_strdup(colon && colon[1] ? colon + 1 : text);
	return true;
}

/* The path is not shown, in case the credentials themselves were given in its place. */
static bool take_file(struct credentials *credentials, struct error *err)
{
	struct stat status;
	AUTO(buffer_deinit) struct buffer text = { 0 };
	if (stat(credentials->path, &status) == 0 && !S_ISREG(status.st_mode))
		return fail(err, "--credentials needs a regular file, since it is read again for each request");
	if (!read_file(credentials->path, LIMIT_BYTES + 2, &text))
		return fail_errno(err, "cannot read the file of --credentials");
	return take_text(credentials, text.bytes, text.length, "the file of --credentials", err);
}

bool credentials_init(struct credentials *credentials, const char *path, struct error *err)
{
	*credentials = (struct credentials){ .path = path };
	AUTO_FREE char *text = export_take_credentials();
	if (path)
		return take_file(credentials, err);
	return !text || take_text(credentials, text, strlen(text), "$" EXPORT_CREDENTIALS_VARIABLE, err);
}

void credentials_deinit(struct credentials *credentials)
{
	free(TAKE(credentials->secret));
	free(TAKE(credentials->header));
}

void credentials_refresh(struct credentials *credentials)
{
	struct error ignored;
	if (credentials->path)
		take_file(credentials, &ignored);
}

/* Any few letters count, since the text may have been cut or quoted. */
static bool shares_letters(const char *text, const char *secret)
{
	size_t length = strlen(secret), run = MIN(length, TELLING_BYTES);
	for (size_t at = 0; at + run <= length; at++)
		if (memmem(text, strlen(text), secret + at, run))
			return true;
	return false;
}

bool credentials_appear_in(const struct credentials *credentials, const char *text)
{
	return credentials->secret && (shares_letters(text, credentials->secret) ||
				       shares_letters(text, strrchr(credentials->header, ' ') + 1));
}

/* Pyroscope's /ingest: where a profile goes, under what name and as whom. */
#pragma once

#include <curl/curl.h>

#include "analyze/fleet/credentials.h"
#include "analyze/fleet/options.h"

struct ingest {
	const struct export_options *options;
	CURLU *url;
	char *shown_url; /* Without the query, which might hold a secret. */
	char *name;      /* "service{key=value,...}", once it is chosen. */
	struct credentials credentials;
};

/* Checks all that the options say about the server. Release it whether or not this succeeds. */
bool ingest_init(struct ingest *ingest, const struct export_options *options, struct error *err);
void ingest_deinit(struct ingest *ingest);

/* Chooses the name, unless that has been done. Without --service, it is made from the program's. */
void ingest_choose_name(struct ingest *ingest, const char *program);

/* Release these with curl_free() and curl_slist_free_all(). */
char *ingest_url(const struct ingest *ingest, uint64_t from_unix_ms, uint64_t until_unix_ms);
struct curl_slist *ingest_headers(struct ingest *ingest);

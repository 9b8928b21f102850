/* The two documents that a server sends: an error, and a page of a listing. */
#pragma once

#include "base/buffer.h"

/* Each is empty where the body does not tell. Its message is left out: it may quote a token. */
struct error_document {
	char code[64];
	char region[64];
};

void error_document_parse(struct slice body, struct error_document *ret);

/* Zero-initialise it, and release it whatever list_page_parse() returns. */
struct list_page {
	struct page_entry {
		char *key;
		uint64_t size;
	} * entries;
	size_t count, capacity;
	char *next_token; /* NULL on the last page */
};

/* -EBADMSG unless `body` is a whole answer to ListObjectsV2. */
MUST_CHECK int list_page_parse(struct list_page *page, struct slice body);
void list_page_release(struct list_page *page);

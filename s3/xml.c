#include "xml.h"

#include <curl/curl.h>
#include <expat.h>
#include <limits.h>
#include <stdio.h>

/* Gets each element as it ends, with a path such as "/Error/Code". */
typedef int (*element_fn)(void *context, const char *path, const char *text);

struct walk {
	XML_Parser parser;
	element_fn fn;
	void *context;
	struct buffer path, text;
	int result;
};

static void stop(struct walk *walk, int result)
{
	walk->result = result;
	XML_StopParser(walk->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
	struct walk *walk = context;
	const char *colon = strchr(name, ':');

	buffer_printf(&walk->path, "/%s", colon ? colon + 1 : name);
	walk->text.size = 0;
}

static void on_text(void *context, const char *text, int size)
{
	buffer_append(&((struct walk *)context)->text, slice_of(text, (size_t)size));
}

static void on_end(void *context, const char *name)
{
	struct walk *walk = context;
	int r = -ENOMEM;

	if (walk->result != 0)
		return;

	if (buffer_terminate(&walk->path) && buffer_terminate(&walk->text))
		r = walk->fn(walk->context, (char *)walk->path.data, (char *)walk->text.data);
	if (r != 0)
		stop(walk, r);

	while (walk->path.size > 0 && walk->path.data[--walk->path.size] != '/')
		continue;
	walk->text.size = 0;
}

/* S3 sends none, and entities could swell a small answer. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
		       int has_subset)
{
	stop(context, -EBADMSG);
}

static int walk_document(struct slice body, element_fn fn, void *context)
{
	struct walk walk = { .parser = XML_ParserCreate(NULL), .fn = fn, .context = context };
	enum XML_Status status = XML_STATUS_ERROR;

	if (!walk.parser)
		return -ENOMEM;

	XML_SetUserData(walk.parser, &walk);
	XML_SetElementHandler(walk.parser, on_start, on_end);
	XML_SetCharacterDataHandler(walk.parser, on_text);
	XML_SetStartDoctypeDeclHandler(walk.parser, on_doctype);
	if (body.size > 0 && body.size <= INT_MAX)
		status = XML_Parse(walk.parser, (const char *)body.data, (int)body.size, XML_TRUE);
	XML_ParserFree(walk.parser);
	buffer_release(&walk.path);
	buffer_release(&walk.text);
	return walk.result != 0 || status == XML_STATUS_OK ? walk.result : -EBADMSG;
}

static int take_error_element(void *context, const char *path, const char *text)
{
	struct error_document *document = context;

	if (strcmp(path, "/Error/Code") == 0)
		snprintf(document->code, sizeof(document->code), "%s", text);
	if (strcmp(path, "/Error/Region") == 0)
		snprintf(document->region, sizeof(document->region), "%s", text);
	return 0;
}

void error_document_parse(struct slice body, struct error_document *ret)
{
	*ret = (struct error_document){ 0 };
	if (walk_document(body, take_error_element, ret) != 0)
		*ret = (struct error_document){ 0 };
}

struct page_reader {
	struct list_page *page;
	struct page_entry entry;
	bool has_size;
	bool has_root, truncated, encoded;
};

static bool parse_size(const char *text, uint64_t *ret)
{
	errno = 0;
	*ret = strtoull(text, NULL, 10);
	return *text && text[strspn(text, "0123456789")] == '\0' && errno == 0;
}

static int replace(char **field, const char *text)
{
	free(*field);
	*field = strdup(text);
	return *field ? 0 : -ENOMEM;
}

static int end_entry(struct page_reader *reader)
{
	struct list_page *page = reader->page;

	if (!reader->entry.key || !reader->has_size)
		return -EBADMSG;
	if (ARRAY_RESERVE(page->entries, page->capacity, page->count + 1) != 0)
		return -ENOMEM;

	page->entries[page->count++] = reader->entry;
	reader->entry.key = NULL;
	reader->has_size = false;
	return 0;
}

static int take_page_element(void *context, const char *path, const char *text)
{
	static const char root[] = "/ListBucketResult";
	struct page_reader *reader = context;

	if (strncmp(path, root, strlen(root)) != 0)
		return -EBADMSG;

	path += strlen(root);
	if (strcmp(path, "/Contents") == 0)
		return end_entry(reader);
	if (strcmp(path, "/Contents/Key") == 0)
		return replace(&reader->entry.key, text);
	if (strcmp(path, "/NextContinuationToken") == 0 && *text)
		return replace(&reader->page->next_token, text);

	if (strcmp(path, "/Contents/Size") == 0)
		reader->has_size = parse_size(text, &reader->entry.size);
	else if (strcmp(path, "/IsTruncated") == 0)
		reader->truncated = strcmp(text, "false") != 0;
	else if (strcmp(path, "/EncodingType") == 0)
		reader->encoded = strcmp(text, "url") == 0;
	else if (!*path)
		reader->has_root = true;
	return 0;
}

/* S3 encodes keys as a form does, with a plus for a space. */
static int decode_key(char *key)
{
	char *plain;

	for (char *plus = key; (plus = strchr(plus, '+'));)
		*plus = ' ';

	plain = curl_easy_unescape(NULL, key, 0, NULL);
	if (!plain)
		return -ENOMEM;

	memcpy(key, plain, strlen(plain) + 1);
	curl_free(plain);
	return 0;
}

int list_page_parse(struct list_page *page, struct slice body)
{
	struct page_reader reader = { .page = page };
	int r = walk_document(body, take_page_element, &reader);

	free(reader.entry.key);
	if (r == 0 && (!reader.has_root || (reader.truncated && !page->next_token)))
		r = -EBADMSG;
	if (!reader.truncated)
		free(TAKE(page->next_token));

	for (size_t i = 0; r == 0 && reader.encoded && i < page->count; i++)
		r = decode_key(page->entries[i].key);
	return r;
}

void list_page_release(struct list_page *page)
{
	for (size_t i = 0; i < page->count; i++)
		free(page->entries[i].key);
	free(page->entries);
	free(page->next_token);
	*page = (struct list_page){ 0 };
}

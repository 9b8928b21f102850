#include "inspect/walk.h"

struct lsm_field lsm_fact_field(const struct lsm_fact *fact, const char *name)
{
	for (size_t i = 0; i < fact->field_count; i++)
		if (strcmp(fact->fields[i].name, name) == 0)
			return fact->fields[i];
	return (struct lsm_field){ 0 };
}

const char *codec_name(enum lsm_codec codec)
{
	return codec == LSM_CODEC_LZ4 ? "lz4" : codec == LSM_CODEC_ZSTD ? "zstd" : "none";
}

const char *file_kind_name(enum file_kind kind)
{
	static const char *const names[] = {
		[FILE_SEGMENT] = "segment",
		[FILE_TABLE] = "table",
		[FILE_PACK] = "pack",
		[FILE_MANIFEST] = "manifest",
	};

	return names[kind];
}

void walk_release(struct walk *walk)
{
	gather_release(&walk->gather);
	buffer_release(&walk->loaded);
}

void walk_tell(struct walk *walk, const struct lsm_fact *fact)
{
	int r = walk_goes_on(walk) ? walk->inspector->take(walk->inspector->context, fact) : 0;

	if (r < 0)
		walk->result = r;
}

bool walk_check(struct walk *walk, int r)
{
	if (r == -ENOMEM && walk_goes_on(walk))
		walk->result = r;
	return r >= 0;
}

void walk_tell_damage(struct walk *walk, const struct lsm_fact *fact)
{
	walk_tell(walk, fact);
	if (walk_goes_on(walk))
		walk->result = 1;
}

void walk_damage(struct walk *walk, const char *part, uint64_t offset, uint64_t size, int error)
{
	walk_check(walk, error);
	walk_tell_damage(walk,
			 LSM_FACT(0, "damage", lsm_text("part", part), lsm_number("offset", offset),
				  lsm_if(size > 0, lsm_number("size", size)),
				  lsm_text("cause", lsm_strerror(error))));
}

bool walk_entry(struct walk *walk, unsigned depth, unsigned tree, const struct entry *entry,
		struct source source)
{
	static const char *const kinds[] = {
		[ENTRY_DELETE] = "delete",
		[ENTRY_INLINE] = "put",
		[ENTRY_REF] = "put",
		[ENTRY_MERGE] = "merge",
	};
	struct ref_reader reader = { .size = entry->value.size };
	bool is_ref = entry->kind == ENTRY_REF, has_value = entry->kind != ENTRY_DELETE;
	uint64_t stored_size = 0;

	if (is_ref && (ref_stored_size(entry->value, &stored_size) < 0 ||
		       ref_reader_init(&reader, entry->value) < 0))
		return false;

	TELL(walk, depth, kinds[entry->kind], lsm_number("seq", entry->seq),
	     lsm_if(source.name, lsm_text("in", source.name ?: "")),
	     lsm_if(source.is_table, lsm_number("level", source.level)),
	     lsm_if(source.is_table, lsm_number("block", source.block_offset)),
	     lsm_number("tree", tree), key_field("key", tree, entry->key),
	     lsm_if(has_value, lsm_number("size", reader.size)),
	     lsm_if(is_ref, lsm_number("stored_size", stored_size)),
	     lsm_if(has_value && !is_ref,
		    lsm_bytes("value", LSM_FIELD_VALUE, entry->value.data, entry->value.size)));
	return true;
}

static void tell_span(struct walk *walk, unsigned depth, const struct span *span,
		      const struct value_location *location, const void *bytes)
{
	struct file_name name = { "" };

	if (location)
		name = name_of(store_file_identity(location->file));
	TELL(walk, depth, "span", lsm_number("segment", address_segment(span->address)),
	     lsm_number("offset", address_offset(span->address)),
	     lsm_number("stored_size", span_range(span).end - span->address),
	     lsm_text("codec", codec_name(span->codec)), lsm_number("skip", span->skip),
	     lsm_number("size", span->length), lsm_if(location, lsm_text("file", name.text)),
	     lsm_if(location, lsm_number("position", location ? location->position : 0)),
	     lsm_if(bytes, lsm_bytes("value", LSM_FIELD_VALUE, bytes, span->length)));
}

void walk_ref(struct walk *walk, unsigned depth, struct slice ref)
{
	struct ref_reader reader;
	struct span span;

	if (ref_reader_init(&reader, ref) < 0)
		return;
	while (walk_goes_on(walk) && ref_reader_next(&reader, &span) > 0)
		tell_span(walk, depth, &span, NULL, NULL);
}

static int load_span(struct walk *walk, const struct span *span, struct value_location location)
{
	int r;

	buffer_clear(&walk->loaded);
	if (!buffer_extend(&walk->loaded, span->length))
		return -ENOMEM;

	store_file_ref(location.file);
	r = gather_add_span(&walk->gather, span, location, walk->loaded.data);
	return r < 0 ? r : gather_run(&walk->gather);
}

void walk_span(struct walk *walk, unsigned depth, const struct span *span,
	       struct value_location location, bad_bytes_fn on_bad, void *context)
{
	for (uint32_t done = 0; done < span->length && walk_goes_on(walk); done += FRAME_SIZE) {
		struct span part = span_cut(*span, done, MIN(span->length - done, FRAME_SIZE));
		struct value_location at = location;
		int r;

		at.position += part.address - span->address;
		r = load_span(walk, &part, at);
		walk_check(walk, r);
		tell_span(walk, depth, &part, &at,
			  r == 0 && walk->inspector->load ? walk->loaded.data : NULL);
		if (r < 0)
			on_bad(context, at.position, span_range(&part).end - part.address, r);
	}
}

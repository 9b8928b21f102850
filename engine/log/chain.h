/*
 * Tells the segments of an encrypted log from those of another copy of the store, which have the
 * same store id and numbers.
 *
 * A segment's first record is linked to the last valid record before it (log/record.h), and the
 * manifest keeps that link for the first segment to replay. A segment is foreign if it is seen not
 * to continue the log before it, or to continue a foreign one. No crash makes one: a torn segment's
 * successors are durably removed before the log goes on. Where damage or a crash hides what a
 * segment follows, nothing is concluded, and the chain is taken up again at that segment.
 */
#pragma once

#include "log/record.h"

/* What a scan saw of one segment. Set `valid_size`, and zero the rest. */
struct segment_links {
	uint64_t valid_size; /* as its successor states it; 0 for all that can be read */
	bool has_first;
	uint64_t first; /* the link in its first record */
	uint64_t last;  /* the link that its last valid record gives; 0 if that was not read */
	bool overruns;  /* a record lies across `valid_size` */
};

/* For the record that the reader has just read. */
void segment_links_note(struct segment_links *links, const struct record_reader *reader,
			const struct record *record);

/* The end of the segments that were judged so far. All zeros if nothing is known of it. */
struct log_chain {
	uint64_t link; /* 0 if it is not known */
	bool overruns, foreign;
};

/* Moves past the next segment, and returns the link that it starts with, or 0 if not known. */
uint64_t log_chain_advance(struct log_chain *chain, const struct segment_links *next);

#include "keys/slot_salvage.h"

#include "format/envelope.h"

#define LIST_SIZE                                                                                  \
	(ENVELOPE_MAGIC_SIZE + sizeof(uint32_t) + 2 * sizeof(uint64_t) +                           \
	 (size_t)LSM_SLOTS_MAX * SLOT_SIZE + MAC_SIZE + CHECKSUM_SIZE)

/* A copy, cut or padded to the size of a list. */
struct candidate {
	uint8_t bytes[LIST_SIZE];
};

static struct candidate candidate_of(struct slice stored)
{
	struct candidate candidate = { { 0 } };

	slice_copy_to(slice_of(stored.data, MIN(stored.size, LIST_SIZE)), candidate.bytes);
	return candidate;
}

static bool checksum_holds(const struct candidate *candidate)
{
	return envelope_is_intact(slice_of(candidate->bytes, LIST_SIZE));
}

static bool splice(const struct candidate *front, const struct candidate *back,
		   struct candidate *ret)
{
	*ret = *back;
	for (size_t at = 0; at < LIST_SIZE && !checksum_holds(ret); at++)
		ret->bytes[at] = front->bytes[at];
	return checksum_holds(ret);
}

static bool change_one_byte(struct slice stored, struct candidate *ret)
{
	*ret = candidate_of(stored);
	for (size_t at = 0; at < LIST_SIZE && stored.size >= LIST_SIZE; at++) {
		/* The last step puts the byte back. */
		for (unsigned step = 0; step <= UINT8_MAX; step++) {
			ret->bytes[at]++;
			if (checksum_holds(ret))
				return true;
		}
	}
	return false;
}

static void search(struct slice one, struct slice other, struct slot_list *ret)
{
	struct candidate a = candidate_of(one), b = candidate_of(other), found;
	struct slot_list list;

	if ((splice(&a, &b, &found) || splice(&b, &a, &found) || change_one_byte(one, &found) ||
	     change_one_byte(other, &found)) &&
	    slot_list_decode(slice_of(found.bytes, LIST_SIZE), &list) == 0)
		*ret = list;
}

/* A copy whose checksum holds was written as it is, and hides no other list. */
static struct slice unless_intact(struct slice stored)
{
	return slice_of(stored.data, envelope_is_intact(stored) ? 0 : stored.size);
}

void slot_list_salvage(struct slice one, struct slice other, struct slot_list *ret)
{
	one = unless_intact(one);
	other = unless_intact(other);
	if (one.size + other.size > 0)
		search(one, other, ret);
}

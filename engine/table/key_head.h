/*
 * A key's head: its first bytes as an integer, padded with zeros. Keys whose heads differ sort as
 * their heads do, so a search compares integers, and the keys only of those that tie.
 */
#pragma once

#include "base/codec.h"

#define KEY_HEAD_SIZE ((size_t)8)

static inline uint64_t key_head(struct slice key)
{
	uint64_t head = 0;

	if (key.size >= KEY_HEAD_SIZE)
		return load_be64(key.data);

	for (size_t i = 0; i < key.size; i++)
		head |= (uint64_t)key.data[i] << (56 - 8 * i);
	return head;
}

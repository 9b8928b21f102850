/* What the two halves of the model's semantics share. */
#pragma once

#include "fs/model/request.h"

struct call {
	struct model *model;
	const struct request *request;
	uint64_t new_ino;
	struct reply *reply;
	struct model_node *node; /* the request's inode */
};

static inline void touch(const struct call *call, struct model_node *node)
{
	node->attr.stat.st_ctim = call->request->now;
	node->digest = 0;
}

static inline void touch_contents(const struct call *call, struct model_node *node)
{
	node->attr.stat.st_mtim = call->request->now;
	touch(call, node);
}

int64_t answer_create(const struct call *call);
int64_t answer_link(const struct call *call);
int64_t answer_remove(const struct call *call);
int64_t answer_rename(const struct call *call);
int64_t answer_lookup(const struct call *call);

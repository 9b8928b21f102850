/* An intrusive, circular, doubly linked list. The head is a node of its own. */
#pragma once

#include <stdbool.h>

struct list {
	struct list *prev, *next;
};

/* The loop's body must not remove `node`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `node` is declared here */
#define list_for_each(node, head)                                                                  \
	for (struct list *node = (head)->next; (node) != (head); (node) = (node)->next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void list_init(struct list *head)
{
	head->prev = head->next = head;
}

static inline bool list_empty(const struct list *head)
{
	return head->next == head;
}

/* Puts `node` before `head`, which for a list's head is at the end. */
static inline void list_append(struct list *head, struct list *node)
{
	node->prev = head->prev;
	node->next = head;
	head->prev->next = node;
	head->prev = node;
}

static inline void list_remove(struct list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	list_init(node);
}

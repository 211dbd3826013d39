/* A circular, doubly linked list whose links lie inside its members. */
#ifndef CUBIND_PROTO_UTIL_LIST_H
#define CUBIND_PROTO_UTIL_LIST_H

#include "proto/util/bytes.h"

struct list {
	struct list *prev;
	struct list *next;
};

#define LIST_INIT(head)          \
	{                        \
		&(head), &(head) \
	}

/* The body may remove `link`, and no other member. */
#define list_for_each(link, head)                                                           \
	for (struct list * (link) = (head)->next, *after_ = (link)->next; (link) != (head); \
	     (link) = after_, after_ = (link)->next)

static inline void list_init(struct list *list)
{
	list->prev = list->next = list;
}

/* Of a member's link: whether it is in no list. */
static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

/* Harmless on a link that is in no list. */
static inline void list_remove(struct list *link)
{
	link->prev->next = link->next;
	link->next->prev = link->prev;
	list_init(link);
}

/* Moves `link`, which must have been initialised, to the end. */
static inline void list_append(struct list *head, struct list *link)
{
	list_remove(link);
	link->prev = head->prev;
	link->next = head;
	head->prev->next = link;
	head->prev = link;
}

/* Removes and returns the first link, or NULL. */
static inline struct list *list_pop(struct list *head)
{
	struct list *first = head->next;

	if (first == head)
		return NULL;
	head->next = first->next;
	first->next->prev = head;
	list_init(first);
	return first;
}

#endif

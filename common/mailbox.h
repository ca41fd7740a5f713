/*
 * mailbox.h - the control topic's stand-in when there is no broker: one file per request in
 * DIR/control, which the agent takes and removes. Functions return 0 or -errno.
 */
#ifndef LOCKSTEP_MAILBOX_H
#define LOCKSTEP_MAILBOX_H

#include <stddef.h>
#include <stdint.h>

/* `text` is valid only during the call. sent_ns is Unix time. */
typedef void (*request_receiver)(void *context, const void *text, size_t bytes, uint64_t sent_ns);

/* Any thread or process. */
int mailbox__post(const char *data_dir, const void *text, size_t bytes);

struct mailbox;

/* The caller owns *out, set only on success. */
int mailbox__open(const char *data_dir, struct mailbox **out);
void mailbox__free(struct mailbox *mailbox); /* accepts NULL */
/* Readable when a request has come. */
int mailbox__fd(const struct mailbox *mailbox);
/* Hands over each file named *.json, in the order of their names. */
void mailbox__take(struct mailbox *mailbox, request_receiver receive, void *context);

#endif

/* Answers to the daemon's questions about files. Each appends a frame; returns 0 or -errno. */
#ifndef CUBIND_CLIENT_RPC_FILE_SERVER_H
#define CUBIND_CLIENT_RPC_FILE_SERVER_H

#include "client/fs/view.h"
#include "proto/message.h"

int file_server_stat(struct file_view *files, struct span question, struct buf *out);
int file_server_read(struct file_view *files, struct span question, struct buf *out);

#endif

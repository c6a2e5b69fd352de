/* A thread that answers the daemon's calls from a saved history. */
#pragma once

#include "file/saved.h"

struct file_server;

/* Nobody else may use `saved` until the server is freed. */
int file_server_new(struct saved *saved, struct file_server **ret);

/* Closes its connections, and waits for the thread. */
void file_server_free(struct file_server *server);
DEFINE_AUTO(file_server, file_server_free)

/* Returns the client's end of a new connection. It does not block. */
int file_server_connect(struct file_server *server);

/* The methods that finish on another thread, jobs aside. Each is a method's `call`. */
#pragma once

#include "daemon/rpc/connection.h"

int call_attach(struct connection *connection, struct request *request, struct error *err);
int call_jobs(struct connection *connection, struct request *request, struct error *err);
int call_stats(struct connection *connection, struct request *request, struct error *err);

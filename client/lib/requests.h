/* The requests that a connection has sent and its caller has not collected. */
#pragma once

#include "client/lib/reply.h"

#include <sys/queue.h>

enum request_owner {
    OWNER_CALL,   /* a blocking call waits for it */
    OWNER_SUBMIT, /* gpujob_wait collects it */
    OWNER_NONE    /* its reply is thrown away */
};

struct request {
    uint32_t id;
    enum request_owner owner;
    bool done;
    struct reply *reply;   /* once done: the daemon's answer, or NULL if `failure` ended it */
    struct error *failure; /* NULL if even this could not be allocated */
    struct block *staging; /* holds copies of its arrays */
    struct {
        bool wanted; /* the result goes to the caller's memory */
        bool staged; /* by way of `staging` */
        void *data;
        size_t size;
    } output;
    TAILQ_ENTRY(request) finished;
};

struct requests {
    struct request **slots; /* indexed by the id's low bits; ids are chosen so that none collide */
    uint32_t capacity, count, last_id;
    size_t submitted;               /* how many have OWNER_SUBMIT */
    TAILQ_HEAD(, request) finished; /* those of them that are done, oldest first */
};

void gj_requests_init(struct requests *requests);
/* Frees every request; the table can be used again. */
void gj_requests_clear(struct requests *requests);

/* NULL if out of memory. */
struct request *gj_request_add(struct requests *requests, enum request_owner owner);
struct request *gj_request_find(const struct requests *requests, uint32_t id);

/* Marks it done, with `failure` unless that is NULL, and frees it if it has no owner. */
void gj_request_finish(struct requests *requests, struct request *request, const struct error *failure);
void gj_request_remove(struct requests *requests, struct request *request);

/* Hands a finished request's outcome to the caller, and frees the request. `reply` and `err` may be NULL. */
int gj_request_collect(struct requests *requests, struct request *request, struct gpujob_reply **reply,
                       struct gpujob_error *err);

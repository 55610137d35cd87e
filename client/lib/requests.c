#include "client/lib/requests.h"

#include "client/lib/blocks.h"
#include "client/lib/types.h"

enum { FIRST_CAPACITY = 16 };

void gj_requests_init(struct requests *requests)
{
    *requests = (struct requests){0};
    TAILQ_INIT(&requests->finished);
}

void gj_requests_clear(struct requests *requests)
{
    for (uint32_t i = 0; i < requests->capacity; i++)
        if (requests->slots[i])
            gj_request_remove(requests, requests->slots[i]);
    free(requests->slots);
    requests->slots = NULL;
    requests->capacity = 0;
}

static struct request **slot_of(const struct requests *requests, uint32_t id)
{
    return &requests->slots[id & (requests->capacity - 1)];
}

/* Ids that differ in their low bits still do with one bit more. */
static bool grow(struct requests *requests)
{
    uint32_t capacity = requests->capacity ? 2 * requests->capacity : FIRST_CAPACITY;
    struct request **slots = capacity ? calloc(capacity, sizeof(struct request *)) : NULL;
    if (!slots)
        return false;
    for (uint32_t i = 0; i < requests->capacity; i++)
        if (requests->slots[i])
            slots[requests->slots[i]->id & (capacity - 1)] = requests->slots[i];
    free(requests->slots);
    requests->slots = slots;
    requests->capacity = capacity;
    return true;
}

struct request *gj_request_add(struct requests *requests, enum request_owner owner)
{
    if (requests->count >= requests->capacity / 2 && !grow(requests))
        return NULL;
    struct request *request = malloc(sizeof *request);
    if (!request)
        return NULL;
    do
        requests->last_id++;
    while (requests->last_id == 0 || *slot_of(requests, requests->last_id));
    *request = (struct request){.id = requests->last_id, .owner = owner};
    *slot_of(requests, request->id) = request;
    requests->count++;
    requests->submitted += owner == OWNER_SUBMIT;
    return request;
}

struct request *gj_request_find(const struct requests *requests, uint32_t id)
{
    struct request *request = requests->capacity ? *slot_of(requests, id) : NULL;
    return request && request->id == id ? request : NULL;
}

static void release_staging(struct request *request)
{
    if (request->staging)
        request->staging->busy = false;
    request->staging = NULL;
}

void gj_request_finish(struct requests *requests, struct request *request, const struct error *failure)
{
    if (request->owner == OWNER_NONE) {
        gj_request_remove(requests, request);
        return;
    }
    release_staging(request);
    request->done = true;
    if (failure) {
        gj_reply_free(request->reply);
        request->reply = NULL;
        request->failure = malloc(sizeof *failure);
        if (request->failure)
            *request->failure = *failure;
    }
    if (request->owner == OWNER_SUBMIT)
        TAILQ_INSERT_TAIL(&requests->finished, request, finished);
}

void gj_request_remove(struct requests *requests, struct request *request)
{
    if (request->owner == OWNER_SUBMIT && request->done)
        TAILQ_REMOVE(&requests->finished, request, finished);
    *slot_of(requests, request->id) = NULL;
    requests->count--;
    requests->submitted -= request->owner == OWNER_SUBMIT;
    release_staging(request);
    gj_reply_free(request->reply);
    free(request->failure);
    free(request);
}

int gj_request_collect(struct requests *requests, struct request *request, struct gpujob_reply **reply,
                       struct gpujob_error *err)
{
    int code = 0;
    if (request->failure) {
        code = gj_error_export(err, request->failure);
    } else if (!request->reply) {
        struct error failure;
        code = gj_out_of_memory(&failure);
        gj_error_export(err, &failure);
    } else if (request->reply->error) {
        code = gj_reply_export_error(err, request->reply);
    } else if (reply) {
        *reply = &request->reply->public;
        request->reply = NULL;
    }
    if (code && err)
        err->request = request->id;
    gj_request_remove(requests, request);
    return code;
}

#include "daemon/rpc/couriers.h"

#include "daemon/base/basics.h"
#include "kernels/runtime/workers.h"

static void *courier_main(void *argument)
{
    struct courier *courier = argument;
    pthread_setname_np(pthread_self(), "courier");
    struct list trips;
    list_init(&trips);
    while (thread_queue_take(&courier->queue, &trips)) {
        list_for_each(struct trip, trip, &trips, letter.link)
            trip->make(trip);
        if (!list_empty(&trips))
            mailbox_post(courier->mailbox, &trips);
    }
    return NULL;
}

int couriers_start(struct couriers *couriers, struct mailbox *mailbox, struct error *err)
{
    for (struct courier *courier = couriers->each; courier < couriers->each + COURIER_COUNT; courier++) {
        thread_queue_init(&courier->queue, workers_available() >= MIN_CORES_TO_SPIN);
        courier->mailbox = mailbox;
        list_init(&couriers->waiting[courier - couriers->each]);
        if (pthread_create(&courier->thread, NULL, courier_main, courier) != 0)
            return error_set(err, ERR_INTERNAL, "cannot start the threads that serve sockets");
    }
    return 0;
}

void couriers_stop(struct couriers *couriers)
{
    for (struct courier *courier = couriers->each; courier < couriers->each + COURIER_COUNT; courier++) {
        thread_queue_close(&courier->queue);
        pthread_join(courier->thread, NULL);
    }
}

void couriers_take(struct couriers *couriers, struct trip *trip)
{
    list_append(&couriers->waiting[couriers->next++ % COURIER_COUNT], &trip->letter.link);
}

void couriers_dispatch(struct couriers *couriers)
{
    for (int i = 0; i < COURIER_COUNT; i++)
        if (!list_empty(&couriers->waiting[i]))
            thread_queue_put(&couriers->each[i].queue, &couriers->waiting[i]);
}

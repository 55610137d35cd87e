#include "daemon/rpc/couriers.h"

#include "daemon/base/basics.h"
#include "kernels/runtime/workers.h"

static void *courier_main(void *argument)
{
    struct courier *courier = argument;
    pthread_setname_np(pthread_self(), "courier");
    struct list parcels;
    list_init(&parcels);
    while (thread_queue_take(&courier->queue, &parcels)) {
        list_for_each(struct parcel, parcel, &parcels, letter.link)
            parcel_send(parcel);
        mailbox_post(courier->mailbox, &parcels);
    }
    return NULL;
}

int couriers_start(struct couriers *couriers, struct mailbox *mailbox, struct error *err)
{
    for (struct courier *courier = couriers->each; courier < couriers->each + COURIER_COUNT; courier++) {
        thread_queue_init(&courier->queue, workers_available() >= MIN_CORES_TO_SPIN);
        courier->mailbox = mailbox;
        if (pthread_create(&courier->thread, NULL, courier_main, courier) != 0)
            return error_set(err, ERR_INTERNAL, "cannot start the threads that send replies");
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

void couriers_take(struct couriers *couriers, struct parcel *parcel)
{
    struct list alone;
    list_init(&alone);
    list_append(&alone, &parcel->letter.link);
    thread_queue_put(&couriers->each[couriers->next++ % COURIER_COUNT].queue, &alone);
}

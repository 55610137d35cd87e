/* Whose job goes next. Each job's cost is charged to its user and its session as it runs, and the least
 * charged go first, so more connections or deeper queues win nothing. */
#pragma once

#include "daemon/base/list.h"

#include <stdint.h>

/* Small jobs have a stream of their own, and so their own queues. */
enum job_class { CLASS_SMALL, CLASS_BIG, CLASS_COUNT };
enum priority { PRIORITY_LOW, PRIORITY_NORMAL, PRIORITY_HIGH, PRIORITY_COUNT };

/* A job waits behind only those of its own kind, so that one that cannot start holds up no other kind. */
enum job_kind { KIND_SHORT, KIND_LONG, KIND_PAUSED, KIND_COUNT };

struct session_queue {
    struct priority_queue {
        struct list link; /* in its user's list for this priority, while it has jobs */
        struct list jobs[KIND_COUNT];
    } by_priority[PRIORITY_COUNT];
    size_t job_count;
    double usage;
};

struct user_queue {
    struct list waiting[PRIORITY_COUNT]; /* sessions' queues; the one served longest ago first */
    size_t session_count;                /* with queued jobs */
    uint64_t tickets;                    /* given to jobs as they join */
    double usage;
    double session_clock; /* the usage that a session starts from */
    unsigned overtakes;   /* jobs in a row that went ahead of one of lower priority */
    unsigned running;
    uint64_t last_start_ns, last_end_ns, last_busy_ns;
    uint64_t passed_round; /* the dispatch round in which it last had nothing that could start */
};

struct job;
struct user;
struct users;

void session_queue_init(struct session_queue *queue);
void user_queue_init(struct user_queue *queue);

/* `clock` is the usage of the user that went last in the job's class. */
void fair_queue_add(struct job *job, double clock);
void fair_queue_remove(struct job *job);
void fair_queue_note_start(struct job *job, double *clock, uint64_t now_ns);
/* A long job starts, and ends, each time that it has a stream. */
void fair_queue_note_end(struct job *job);
/* For one thread's time. Having all the cores counts as having the device. */
void fair_queue_charge_host_time(struct job *job, uint64_t ns);

/* The least charged user that has queued jobs and was not passed over in this round, or NULL. */
struct user *fair_queue_next_user(struct users *users, enum job_class class, uint64_t round);

/* The user's best job among those that `may_start`, or NULL. */
struct job *fair_queue_next_job(struct user *user, enum job_class class,
                                bool (*may_start)(const struct job *));

/* Whether the user should leave streams idle for now. Without this, one who waits for each big job would lose
 * all the other streams to one who queues many. It can end with time alone. */
bool fair_queue_must_hold_back(const struct user *user, uint64_t now_ns);

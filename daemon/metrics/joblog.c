/* The loop fills one batch while the writer empties the other. The lock is never held across a system call
 * that can wait for the disk. */
#include "daemon/metrics/joblog.h"

#include "daemon/base/basics.h"
#include "daemon/base/timed_wait.h"
#include "daemon/metrics/logfile.h"
#include "protocol/pack.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    BATCH_BYTES = 16 << 20,
    URGENT_BYTES = 1 << 20, /* a batch this full is written without waiting for the tick */
    TRANSACTION_ROWS = 8192,
    TICK_MS = 100,
    IDLE_TICKS = 20, /* then the writer sleeps until it is woken, which costs the loop a system call */
    RECOVERY_MS = 1000,
    FLUSH_WAIT_MS = 2000,
};

struct batch {
    char *bytes;
    size_t size;
};

struct joblog {
    atomic_uint_fast64_t next_id;      /* the loop writes it */
    atomic_uint_fast64_t reserved_ids; /* the writer does */

    pthread_mutex_t lock;
    pthread_cond_t wake, progress;
    struct batch filling;
    uint64_t limit;
    uint64_t queued, settled; /* rows that entered a batch, and that have left one */
    uint64_t written, dropped;
    bool asleep, urgent, suspect, stopping;
    bool failing;
    char error[ERROR_MESSAGE_SIZE];

    /* The writer's own. */
    pthread_t thread;
    struct logfile file;
    struct batch draining;
    size_t drained;
    uint64_t lost_ns; /* when the file last refused rows; 0 if it never has */
    bool wrote_since;
    const struct row *rows[TRANSACTION_ROWS];
};

/* Tells `status` and stderr how the file is. */
static void publish_health(struct joblog *log, enum logfile_outcome outcome)
{
    /* A nearly full disk takes a small batch now and then, which is not yet a recovery. */
    bool shaky = log->lost_ns && (!log->wrote_since || clock_ns() - log->lost_ns < RECOVERY_MS * NS_PER_MS);
    bool failing = outcome != LOGFILE_OK || shaky;
    const char *message = failing ? log->file.fault.message : log->file.notice.message;
    pthread_mutex_lock(&log->lock);
    bool changed = strcmp(log->error, message) != 0;
    log->failing = failing;
    snprintf(log->error, sizeof log->error, "%s", message);
    pthread_mutex_unlock(&log->lock);
    if (changed)
        log_line("job log: %s", *message ? message : "writing again");
    atomic_store(&log->reserved_ids, log->file.reserved_ids);
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t left = (*(const struct row *const *)a)->id, right = (*(const struct row *const *)b)->id;
    return (left > right) - (left < right);
}

/* Points log->rows at the next transaction's rows, in order of id, since SQLite is quickest at appending.
 * Returns where they end in the batch. */
static size_t gather_rows(struct joblog *log, size_t *count)
{
    size_t end = log->drained;
    bool sorted = true;
    for (*count = 0; end < log->draining.size && *count < TRANSACTION_ROWS; ++*count) {
        const struct row *row = log->rows[*count] = (const struct row *)(log->draining.bytes + end);
        sorted = sorted && (*count == 0 || log->rows[*count - 1]->id < row->id);
        end += row->size;
    }
    if (!sorted)
        qsort(log->rows, *count, sizeof(const struct row *), compare_ids);
    return end;
}

/* Runs one transaction, with or without rows. */
static enum logfile_outcome write_step(struct joblog *log, uint64_t limit, bool *over_limit)
{
    struct logfile_write write = {.rows = log->rows, .limit = limit, .next_id = atomic_load(&log->next_id)};
    size_t end = gather_rows(log, &write.count);
    enum logfile_outcome outcome = logfile_write(&log->file, &write);
    if (outcome == LOGFILE_RETRY && !log->file.db)
        outcome = logfile_write(&log->file, &write);
    *over_limit = write.over_limit;
    if (write.count > 0 && outcome == LOGFILE_FAILED)
        log->lost_ns = clock_ns();
    if (write.count > 0)
        log->wrote_since = outcome == LOGFILE_OK;
    publish_health(log, outcome);

    pthread_mutex_lock(&log->lock);
    if (outcome != LOGFILE_RETRY) {
        log->drained = end;
        log->settled += write.count;
        log->written += write.inserted;
        log->dropped += write.count - write.inserted;
    }
    pthread_cond_broadcast(&log->progress);
    pthread_mutex_unlock(&log->lock);
    return outcome;
}

/* Called with the lock held, when both batches are empty. */
static void sleep_until_needed(struct joblog *log)
{
    /* Only the batch that the loop cannot reach may be given back to the system, so they are swapped. */
    for (int swaps = 0; swaps < 2 && log->filling.size == 0; swaps++) {
        char *spare = log->filling.bytes;
        log->filling.bytes = log->draining.bytes;
        log->draining.bytes = spare;
        pthread_mutex_unlock(&log->lock);
        madvise(spare, BATCH_BYTES, MADV_DONTNEED);
        pthread_mutex_lock(&log->lock);
    }
    log->asleep = true;
    while (log->filling.size == 0 && !log->urgent)
        pthread_cond_wait(&log->wake, &log->lock);
    log->asleep = false;
}

enum pause { PAUSE_NONE, PAUSE_TICK, PAUSE_SLEEP };

struct orders {
    uint64_t limit;
    bool verify, stop;
};

/* Pauses, and then takes the loop's batch if the last one is finished. */
static struct orders await_work(struct joblog *log, enum pause pause)
{
    uint64_t tick = clock_ns() + TICK_MS * NS_PER_MS;
    pthread_mutex_lock(&log->lock);
    if (pause == PAUSE_SLEEP)
        sleep_until_needed(log);
    while (pause == PAUSE_TICK && !log->urgent && !log->stopping && wait_before(&log->wake, &log->lock, tick))
        continue;
    if (log->drained == log->draining.size) {
        struct batch empty = {.bytes = log->draining.bytes};
        log->draining = log->filling;
        log->filling = empty;
        log->drained = 0;
    }
    struct orders orders = {.limit = log->limit, .verify = log->suspect, .stop = log->stopping};
    log->urgent = log->suspect = false;
    pthread_mutex_unlock(&log->lock);
    return orders;
}

static void *run_writer(void *context)
{
    struct joblog *log = context;
    enum logfile_outcome outcome = LOGFILE_OK;
    enum pause pause = PAUSE_NONE;
    uint64_t applied_limit = 0;
    bool over_limit = false;
    for (int idle_ticks = 0;;) {
        struct orders orders = await_work(log, pause);
        bool has_rows = log->drained < log->draining.size;
        if (orders.stop && !has_rows)
            return NULL;
        if (orders.verify)
            logfile_verify(&log->file);

        uint64_t rows_before = log->file.rows;
        if (has_rows || over_limit || orders.verify || orders.limit != applied_limit ||
            outcome == LOGFILE_RETRY) {
            outcome = write_step(log, orders.limit, &over_limit);
            applied_limit = orders.limit;
            idle_ticks = 0;
        } else {
            publish_health(log, outcome);
        }
        if (orders.stop && outcome == LOGFILE_RETRY)
            return NULL;

        bool more = log->drained < log->draining.size || log->file.rows < rows_before;
        if (more && outcome != LOGFILE_RETRY)
            pause = PAUSE_NONE;
        else
            pause = ++idle_ticks > IDLE_TICKS ? PAUSE_SLEEP : PAUSE_TICK;
        if (pause == PAUSE_SLEEP)
            idle_ticks = 0;
    }
}

static char *map_batch(void)
{
    void *bytes = mmap(NULL, BATCH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    /* Zeroing a huge page would hold the loop up for as long as several jobs take. */
    madvise(bytes, BATCH_BYTES, MADV_NOHUGEPAGE);
    return bytes;
}

static void destroy(struct joblog *log)
{
    logfile_close(&log->file);
    if (log->filling.bytes)
        munmap(log->filling.bytes, BATCH_BYTES);
    if (log->draining.bytes)
        munmap(log->draining.bytes, BATCH_BYTES);
    free(log);
}

/* Ids that the file does not record come from the clock, far above any that a later start would count to. */
static uint64_t unrecorded_id(uint64_t least)
{
    uint64_t now = clock_unix_us();
    return now > least ? now : least;
}

struct joblog *joblog_open(const char *path, uint64_t history_limit, const char *backend)
{
    struct joblog *log = calloc(1, sizeof *log);
    if (!log)
        return NULL;
    log->lock = BRIEF_MUTEX;
    pthread_cond_init(&log->wake, NULL);
    pthread_cond_init(&log->progress, NULL);
    log->limit = history_limit;
    log->filling.bytes = map_batch();
    log->draining.bytes = map_batch();
    if (!log->filling.bytes || !log->draining.bytes || !logfile_init(&log->file, path, backend)) {
        destroy(log);
        return NULL;
    }

    uint64_t first_id = 1;
    enum logfile_outcome outcome = logfile_reserve_ids(&log->file, &first_id);
    if (outcome == LOGFILE_RETRY)
        outcome = logfile_reserve_ids(&log->file, &first_id);
    atomic_store(&log->next_id, outcome == LOGFILE_OK ? first_id : unrecorded_id(first_id));
    publish_health(log, outcome);

    if (pthread_create(&log->thread, NULL, run_writer, log) != 0) {
        destroy(log);
        return NULL;
    }
    pthread_setname_np(log->thread, "job-log");
    return log;
}

/* Called with the lock held, which it releases. */
static void hurry_writer(struct joblog *log)
{
    log->urgent = true;
    pthread_mutex_unlock(&log->lock);
    pthread_cond_signal(&log->wake);
}

void joblog_finish(struct joblog *log)
{
    if (log->stopping)
        return;
    pthread_mutex_lock(&log->lock);
    log->stopping = true;
    hurry_writer(log);
    pthread_join(log->thread, NULL);

    uint64_t lost = log->dropped + log->queued - log->settled;
    if (lost > 0)
        log_line("job log: %" PRIu64 " rows were dropped in this run", lost);
    logfile_return_ids(&log->file, atomic_load(&log->next_id));
    logfile_close(&log->file);
}

void joblog_close(struct joblog *log)
{
    joblog_finish(log);
    destroy(log);
}

void joblog_set_limit(struct joblog *log, uint64_t history_limit)
{
    pthread_mutex_lock(&log->lock);
    log->limit = history_limit;
    hurry_writer(log);
}

void joblog_suspect(struct joblog *log)
{
    pthread_mutex_lock(&log->lock);
    log->suspect = true;
    hurry_writer(log);
}

uint64_t joblog_next_id(struct joblog *log)
{
    uint64_t id = atomic_load_explicit(&log->next_id, memory_order_relaxed);
    if (id == atomic_load_explicit(&log->reserved_ids, memory_order_relaxed))
        id = unrecorded_id(id);
    atomic_store_explicit(&log->next_id, id + 1, memory_order_relaxed);
    return id;
}

void joblog_append(struct joblog *log, const struct job_record *record)
{
    pthread_mutex_lock(&log->lock);
    size_t before = log->filling.size;
    if (before + MAX_ROW_BYTES <= BATCH_BYTES) {
        struct row *row = (struct row *)(log->filling.bytes + before);
        row_fill(row, record);
        log->filling.size += row->size;
        log->queued++;
    } else {
        log->dropped++;
    }
    if ((log->asleep && before == 0) || (before < URGENT_BYTES && log->filling.size >= URGENT_BYTES))
        hurry_writer(log);
    else
        pthread_mutex_unlock(&log->lock);
}

const char *joblog_flush(struct joblog *log)
{
    uint64_t deadline = clock_ns() + FLUSH_WAIT_MS * NS_PER_MS;
    pthread_mutex_lock(&log->lock);
    for (uint64_t wanted = log->queued; log->settled < wanted;) {
        log->urgent = true;
        pthread_cond_signal(&log->wake);
        if (!wait_before(&log->progress, &log->lock, deadline) || log->failing)
            break;
    }
    pthread_mutex_unlock(&log->lock);
    return log->file.path;
}

void joblog_pack_status(struct joblog *log, msgpack_packer *packer)
{
    pthread_mutex_lock(&log->lock);
    msgpack_pack_map(packer, 5);
    pack_key_uint(packer, "written", log->written);
    pack_key_uint(packer, "dropped", log->dropped);
    pack_key_uint(packer, "pending", log->queued - log->settled);
    pack_key_bool(packer, "failing", log->failing);
    pack_key_string(packer, "error", log->error[0] ? log->error : NULL);
    pthread_mutex_unlock(&log->lock);
}

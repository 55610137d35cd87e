#include "daemon/metrics/inserter.h"

#include "protocol/clock.h"
#include "protocol/json.h"

#include <stdlib.h>

/* A statement of many rows keeps its cursor at the table's end, where one a row would seek it each time. */
enum { ROWS_PER_STATEMENT = 32, CACHED_STEPS = 64 };

/* Clients repeat their steps, and turning those into JSON costs as much as the rest of a row. */
struct cached_steps {
    size_t packed_size, json_size;
    char packed[MAX_PARAMS_BYTES], json[MAX_PARAMS_BYTES];
};

/* The texts made for one row of a statement, which SQLite borrows until it has run. */
struct slot {
    struct array_type input;
    char shape[SHAPE_TEXT_SIZE];
    char params[MAX_PARAMS_BYTES];
};

struct inserter {
    const char *backend;
    sqlite3_stmt *one, *many;
    msgpack_zone *zone;
    FILE *json_stream;
    char json[MAX_PARAMS_BYTES + 2];
    struct slot slots[ROWS_PER_STATEMENT];
    struct cached_steps cache[CACHED_STEPS];
};

struct inserter *inserter_create(const char *backend)
{
    struct inserter *inserter = calloc(1, sizeof *inserter);
    if (!inserter)
        return NULL;
    inserter->backend = backend;
    inserter->zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    inserter->json_stream = fmemopen(inserter->json, sizeof inserter->json, "w");
    if (!inserter->zone || !inserter->json_stream) {
        inserter_destroy(inserter);
        return NULL;
    }
    return inserter;
}

void inserter_release(struct inserter *inserter)
{
    sqlite3_finalize(inserter->one);
    sqlite3_finalize(inserter->many);
    inserter->one = inserter->many = NULL;
}

void inserter_destroy(struct inserter *inserter)
{
    if (!inserter)
        return;
    inserter_release(inserter);
    if (inserter->json_stream)
        fclose(inserter->json_stream);
    msgpack_zone_free(inserter->zone);
    free(inserter);
}

/* Leaves the JSON in inserter->json and returns its size, or 0 if it is too long. */
static size_t convert_steps(struct inserter *inserter, struct text packed)
{
    msgpack_object steps;
    msgpack_zone_clear(inserter->zone);
    if (msgpack_unpack(packed.data, packed.size, NULL, inserter->zone, &steps) != MSGPACK_UNPACK_SUCCESS)
        return 0;
    rewind(inserter->json_stream);
    json_write(inserter->json_stream, &steps);
    if (fflush(inserter->json_stream) != 0 || ferror(inserter->json_stream))
        return 0;
    long size = ftell(inserter->json_stream);
    return size > 0 && size <= MAX_PARAMS_BYTES ? (size_t)size : 0;
}

static const struct cached_steps *look_up_steps(struct inserter *inserter, struct text packed)
{
    size_t hash = 0;
    for (size_t i = 0; i < packed.size; i++)
        hash = hash * 33 + (unsigned char)packed.data[i];
    struct cached_steps *entry = &inserter->cache[hash % CACHED_STEPS];
    if (entry->packed_size != packed.size || memcmp(entry->packed, packed.data, packed.size) != 0) {
        entry->packed_size = packed.size;
        memcpy(entry->packed, packed.data, packed.size);
        entry->json_size = convert_steps(inserter, packed);
        memcpy(entry->json, inserter->json, entry->json_size);
    }
    return entry;
}

static struct text params_text(struct inserter *inserter, struct slot *slot, const struct row *row,
                               struct text packed)
{
    if (row->steps_size == 0)
        return text_of("[]");
    const struct cached_steps *entry = packed.size > 0 ? look_up_steps(inserter, packed) : NULL;
    if (entry && entry->json_size > 0)
        return (struct text){memcpy(slot->params, entry->json, entry->json_size), entry->json_size};
    snprintf(slot->params, sizeof slot->params, "{\"omitted_bytes\":%u}", row->steps_size);
    return text_of(slot->params);
}

static const char *shape_text(struct slot *slot, const struct row *row)
{
    size_t size = (size_t)row->rank * sizeof *row->shape;
    if (!slot->shape[0] || slot->input.rank != row->rank ||
        memcmp(slot->input.shape, row->shape, size) != 0) {
        slot->input.rank = (unsigned char)row->rank;
        memcpy(slot->input.shape, row->shape, size);
        shape_format(slot->shape, &slot->input);
    }
    return slot->shape;
}

struct binder {
    sqlite3_stmt *statement;
    int bound;
};

static void bind_integer(struct binder *binder, int64_t value)
{
    sqlite3_bind_int64(binder->statement, ++binder->bound, value);
}

static void bind_microseconds(struct binder *binder, uint64_t ns)
{
    sqlite3_bind_double(binder->statement, ++binder->bound, (double)ns / NS_PER_US);
}

/* Text without data is NULL. */
static void bind_text(struct binder *binder, struct text text)
{
    sqlite3_bind_text(binder->statement, ++binder->bound, text.data, (int)text.size, SQLITE_STATIC);
}

#define COLUMNS                                                                                              \
    "id, submitted_us, uid, pid, client, label, ops, params, dtype, shape, bytes_in, bytes_out, backend, "   \
    "stream, status, error, queue_us, upload_us, run_us, download_us, total_us"
#define PLACES "(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)"

static void bind_row(struct binder *binder, struct inserter *inserter, struct slot *slot,
                     const struct row *row)
{
    const struct text none = {0};
    struct text texts[ROW_TEXT_COUNT];
    row_get_texts(row, texts);

    bind_integer(binder, (int64_t)row->id);
    bind_integer(binder, (int64_t)row->submitted_us);
    bind_integer(binder, row->uid);
    bind_integer(binder, row->pid);
    bind_text(binder, texts[ROW_CLIENT]);
    bind_text(binder, row->has_label ? texts[ROW_LABEL] : none);
    bind_text(binder, texts[ROW_OPS]);
    bind_text(binder, params_text(inserter, slot, row, texts[ROW_STEPS]));
    bind_text(binder, row->rank >= 0 ? text_of(dtype_names[row->dtype]) : none);
    bind_text(binder, row->rank >= 0 ? text_of(shape_text(slot, row)) : none);
    bind_integer(binder, (int64_t)row->bytes_in);
    bind_integer(binder, (int64_t)row->bytes_out);
    bind_text(binder, text_of(inserter->backend));
    if (row->stream >= 0)
        bind_integer(binder, row->stream);
    else
        bind_text(binder, none);
    bind_text(binder, text_of(error_name(row->code)));
    bind_text(binder, row->code != ERR_NONE ? texts[ROW_ERROR] : none);
    bind_microseconds(binder, row->times.queue_ns);
    bind_microseconds(binder, row->times.upload_ns);
    bind_microseconds(binder, row->times.run_ns);
    bind_microseconds(binder, row->times.download_ns);
    bind_microseconds(binder, row->times.total_ns);
}

static int prepare_insert(sqlite3 *db, size_t rows, sqlite3_stmt **statement)
{
    static const char head[] = "INSERT OR IGNORE INTO jobs (" COLUMNS ") VALUES " PLACES;
    char sql[sizeof head + ROWS_PER_STATEMENT * sizeof PLACES];
    char *end = stpcpy(sql, head);
    for (size_t i = 1; i < rows; i++)
        end = stpcpy(end, "," PLACES);
    return sqlite3_prepare_v3(db, sql, -1, SQLITE_PREPARE_PERSISTENT, statement, NULL);
}

int inserter_run(struct inserter *inserter, sqlite3 *db, const struct row *const *rows, size_t count,
                 uint64_t *inserted)
{
    for (size_t done = 0; done < count;) {
        size_t width = count - done >= ROWS_PER_STATEMENT ? ROWS_PER_STATEMENT : 1;
        sqlite3_stmt **statement = width > 1 ? &inserter->many : &inserter->one;
        int code = *statement ? SQLITE_OK : prepare_insert(db, width, statement);
        if (code != SQLITE_OK)
            return code;

        struct binder binder = {.statement = *statement};
        for (size_t i = 0; i < width; i++)
            bind_row(&binder, inserter, &inserter->slots[i], rows[done++]);
        sqlite3_step(*statement);
        code = sqlite3_reset(*statement);
        if (code != SQLITE_OK)
            return code;
        *inserted += (uint64_t)sqlite3_changes(db);
    }
    return SQLITE_OK;
}

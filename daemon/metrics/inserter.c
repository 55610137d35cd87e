#include "daemon/metrics/inserter.h"

#include "daemon/metrics/schema.h"
#include "protocol/clock.h"
#include "protocol/json.h"

#include <stdlib.h>

/* A statement of many rows keeps its cursor at the table's end, where one a row would seek it each time. */
enum { ROWS_PER_STATEMENT = 32, COLUMN_COUNT = 25, CACHE_SIZE = 64 };

/* Clients repeat their steps, and turning those into JSON costs as much as the rest of a row. */
struct cached_steps {
    size_t packed_size, json_size;
    char packed[MAX_PARAMS_BYTES], json[MAX_PARAMS_BYTES];
};

struct cached_shape {
    struct array_type type;
    char text[SHAPE_TEXT_SIZE];
};

/* What a statement's parameter is bound to. A binding outlasts a run, and most of a row is the same as the
 * one before, so only what differs is bound again. */
struct binding {
    enum { BOUND_NULL, BOUND_INTEGER, BOUND_TEXT } kind;
    uint64_t value; /* or the text's size */
    const char *text;
};

/* One row of a statement. SQLite reads the texts where they lie. */
struct slot {
    struct binding bindings[COLUMN_COUNT];
    char client[MAX_LABEL_BYTES], label[MAX_LABEL_BYTES], ops[MAX_OPS_BYTES], shape[SHAPE_TEXT_SIZE];
    char params[MAX_PARAMS_BYTES];
};

struct insert {
    sqlite3_stmt *statement;
    struct slot slots[ROWS_PER_STATEMENT];
};

struct inserter {
    const char *backend;
    struct insert one, many;
    msgpack_zone *zone;
    FILE *json_stream;
    char json[MAX_PARAMS_BYTES + 2];
    struct cached_shape shapes[CACHE_SIZE];
    struct cached_steps steps[CACHE_SIZE];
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
    sqlite3_finalize(inserter->one.statement);
    sqlite3_finalize(inserter->many.statement);
    inserter->one.statement = inserter->many.statement = NULL;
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
    struct cached_steps *entry = &inserter->steps[text_hash(packed) % CACHE_SIZE];
    if (entry->packed_size != packed.size || memcmp(entry->packed, packed.data, packed.size) != 0) {
        entry->packed_size = packed.size;
        memcpy(entry->packed, packed.data, packed.size);
        entry->json_size = convert_steps(inserter, packed);
        memcpy(entry->json, inserter->json, entry->json_size);
    }
    return entry;
}

/* Both results last until the next call. */
static struct text params_text(struct inserter *inserter, const struct row *row, struct text packed)
{
    if (row->steps_size == 0)
        return text_of("[]");
    const struct cached_steps *entry = packed.size > 0 ? look_up_steps(inserter, packed) : NULL;
    if (entry && entry->json_size > 0)
        return (struct text){entry->json, entry->json_size};
    snprintf(inserter->json, sizeof inserter->json, "{\"omitted_bytes\":%u}", row->steps_size);
    return text_of(inserter->json);
}

static struct text shape_text(struct inserter *inserter, const struct row *row)
{
    struct text sizes = {(const char *)row->shape, (size_t)row->rank * sizeof *row->shape};
    struct cached_shape *entry = &inserter->shapes[text_hash(sizes) % CACHE_SIZE];
    if (!entry->text[0] || entry->type.rank != row->rank ||
        memcmp(entry->type.shape, sizes.data, sizes.size) != 0) {
        entry->type.rank = (unsigned char)row->rank;
        memcpy(entry->type.shape, sizes.data, sizes.size);
        shape_format(entry->text, &entry->type);
    }
    return text_of(entry->text);
}

struct binder {
    sqlite3_stmt *statement;
    int place;
    struct binding *next;
};

/* Moves to the next parameter, and tells whether it must be bound. */
static inline bool advance(struct binder *binder, struct binding wanted)
{
    struct binding *held = binder->next++;
    binder->place++;
    bool same = held->kind == wanted.kind && held->value == wanted.value && held->text == wanted.text;
    *held = wanted;
    return !same;
}

static void bind_null(struct binder *binder)
{
    if (advance(binder, (struct binding){.kind = BOUND_NULL}))
        sqlite3_bind_null(binder->statement, binder->place);
}

static void bind_integer(struct binder *binder, uint64_t value)
{
    if (advance(binder, (struct binding){.kind = BOUND_INTEGER, .value = value}))
        sqlite3_bind_int64(binder->statement, binder->place, (int64_t)value);
}

/* The text lasts until the statement has run. */
static void bind_text(struct binder *binder, struct text text)
{
    if (advance(binder, (struct binding){.kind = BOUND_TEXT, .value = text.size, .text = text.data}))
        sqlite3_bind_text(binder->statement, binder->place, text.data, (int)text.size, SQLITE_STATIC);
}

static void bind_copy(struct binder *binder, char *room, struct text text)
{
    bind_text(binder, (struct text){memcpy(room, text.data, text.size), text.size});
}

#define COLUMNS                                                                                              \
    "id, submitted_us, uid, pid, client, label, ops, params, dtype, shape, bytes_in, bytes_out, backend, "   \
    "stream, status, error, queue_us, upload_us, run_us, download_us, total_us, "                            \
    "wait_turn_us, wait_memory_us, wait_buffer_us, wait_compile_us"
#define PLACES "(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)"

/* `follows`: the row's id is one above the highest in the table. */
static void bind_row(struct binder *binder, struct inserter *inserter, struct slot *slot,
                     const struct row *row, bool follows)
{
    struct text texts[ROW_TEXT_COUNT];
    row_get_texts(row, texts);
    binder->next = slot->bindings;

    /* Left to choose, SQLite takes that very id, and appends without a search. */
    follows ? bind_null(binder) : bind_integer(binder, row->id);
    bind_integer(binder, row->submitted_us);
    bind_integer(binder, row->uid);
    bind_integer(binder, (uint64_t)row->pid);
    bind_copy(binder, slot->client, texts[ROW_CLIENT]);
    row->has_label ? bind_copy(binder, slot->label, texts[ROW_LABEL]) : bind_null(binder);
    bind_copy(binder, slot->ops, texts[ROW_OPS]);
    bind_copy(binder, slot->params, params_text(inserter, row, texts[ROW_STEPS]));
    row->rank >= 0 ? bind_text(binder, text_of(dtype_names[row->dtype])) : bind_null(binder);
    row->rank >= 0 ? bind_copy(binder, slot->shape, shape_text(inserter, row)) : bind_null(binder);
    bind_integer(binder, row->bytes_in);
    bind_integer(binder, row->bytes_out);
    bind_text(binder, text_of(inserter->backend));
    row->stream >= 0 ? bind_integer(binder, (uint64_t)row->stream) : bind_null(binder);
    bind_text(binder, text_of(error_name(row->code)));
    row->code != ERR_NONE ? bind_text(binder, texts[ROW_ERROR]) : bind_null(binder);
    bind_integer(binder, row->times.queue_ns / NS_PER_US);
    bind_integer(binder, row->times.upload_ns / NS_PER_US);
    bind_integer(binder, row->times.run_ns / NS_PER_US);
    bind_integer(binder, row->times.download_ns / NS_PER_US);
    bind_integer(binder, row->times.total_ns / NS_PER_US);

    uint64_t waits_ns[WAIT_CAUSE_COUNT];
    row_get_waits(row, texts[ROW_WAITS], waits_ns);
    for (int cause = 0; cause < WAIT_CAUSE_COUNT; cause++)
        bind_integer(binder, waits_ns[cause] / NS_PER_US);
}

static int prepare_insert(sqlite3 *db, struct insert *insert, size_t rows)
{
    static const char head[] = "INSERT OR IGNORE INTO jobs (" COLUMNS ") VALUES " PLACES;
    char sql[sizeof head + ROWS_PER_STATEMENT * sizeof PLACES];
    char *end = stpcpy(sql, head);
    for (size_t i = 1; i < rows; i++)
        end = stpcpy(end, "," PLACES);
    for (size_t i = 0; i < rows; i++)
        memset(insert->slots[i].bindings, 0, sizeof insert->slots[i].bindings);
    return sqlite3_prepare_v3(db, sql, -1, SQLITE_PREPARE_PERSISTENT, &insert->statement, NULL);
}

int inserter_run(struct inserter *inserter, sqlite3 *db, const struct row *const *rows, size_t count,
                 uint64_t *inserted)
{
    int64_t highest = 0;
    int code = count > 0 ? sql_run(db, &highest, "SELECT max(id) FROM jobs") : SQLITE_OK;
    for (size_t done = 0; !code && done < count;) {
        size_t width = count - done >= ROWS_PER_STATEMENT ? ROWS_PER_STATEMENT : 1;
        struct insert *insert = width > 1 ? &inserter->many : &inserter->one;
        code = insert->statement ? SQLITE_OK : prepare_insert(db, insert, width);
        if (code)
            break;

        struct binder binder = {.statement = insert->statement};
        for (size_t i = 0; i < width; i++, done++) {
            int64_t id = (int64_t)rows[done]->id;
            bind_row(&binder, inserter, &insert->slots[i], rows[done], id - 1 == highest);
            highest = id > highest ? id : highest;
        }
        sqlite3_step(insert->statement);
        code = sqlite3_reset(insert->statement);
        *inserted += (uint64_t)sqlite3_changes(db);
    }
    return code;
}

#include "kernels/layout/index.h"

#include <inttypes.h>

/* Every axis, as many new ones, and the ellipsis. */
enum { MAX_ITEMS = 2 * ARRAY_MAX_RANK + 1 };
enum { START, STOP, STEP, RANGE_PARTS };

/* Past any size, so larger numbers mean the same. */
#define MAX_NUMBER (INT64_C(1) << 58)

struct item {
    enum { ITEM_INTEGER, ITEM_RANGE, ITEM_ELLIPSIS, ITEM_NEW_AXIS } kind;
    struct text text;
    bool given[RANGE_PARTS];
    int64_t numbers[RANGE_PARTS]; /* an integer is the first */
};

struct cursor {
    const char *at, *end;
};

static void skip_blanks(struct cursor *cursor)
{
    while (cursor->at < cursor->end && *cursor->at && strchr(" \t\r\n", *cursor->at))
        cursor->at++;
}

static bool take(struct cursor *cursor, const char *word)
{
    skip_blanks(cursor);
    size_t size = strlen(word);
    bool found = (size_t)(cursor->end - cursor->at) >= size && memcmp(cursor->at, word, size) == 0;
    cursor->at += found ? size : 0;
    return found;
}

/* Takes nothing unless there is one. */
static bool take_integer(struct cursor *cursor, int64_t *number)
{
    struct cursor rest = *cursor;
    int sign = take(&rest, "-") ? -1 : (take(&rest, "+"), 1);
    skip_blanks(&rest);
    const char *digits = rest.at;
    for (*number = 0; rest.at < rest.end && *rest.at >= '0' && *rest.at <= '9'; rest.at++)
        *number = (int64_t)smaller(10 * *number + (*rest.at - '0'), MAX_NUMBER);
    *number *= sign;
    if (rest.at > digits)
        *cursor = rest;
    return rest.at > digits;
}

static bool parse_item(struct item *item, struct text text)
{
    struct cursor cursor = {text.data, text.data + text.size};
    skip_blanks(&cursor);
    *item = (struct item){ITEM_ELLIPSIS, .text = {cursor.at, (size_t)(cursor.end - cursor.at)}};
    bool is_something = take(&cursor, "...");
    if (!is_something) {
        int parts = 0;
        do {
            item->given[parts] = take_integer(&cursor, &item->numbers[parts]);
            is_something = item->given[parts] || take(&cursor, "None") || parts > 0;
        } while (++parts < RANGE_PARTS && take(&cursor, ":"));
        item->kind = parts > 1 ? ITEM_RANGE : item->given[START] ? ITEM_INTEGER : ITEM_NEW_AXIS;
    }
    skip_blanks(&cursor);
    return is_something && cursor.at == cursor.end;
}

static int parse_items(struct item *items, size_t *count, struct text text, struct error *err)
{
    if (text.size > INDEX_MAX_LENGTH)
        return error_set(err, ERR_BAD_OP, "index has %zu characters; the limit is %d", text.size,
                         INDEX_MAX_LENGTH);
    struct cursor rest = {text.data, text.data + text.size};
    do {
        const char *comma = memchr(rest.at, ',', (size_t)(rest.end - rest.at));
        struct text part = {rest.at, (size_t)((comma ? comma : rest.end) - rest.at)};
        if (*count == MAX_ITEMS)
            return error_set(err, ERR_BAD_OP, "index \"%.*s\" has more parts than any array has axes",
                             TEXT_ARG(text));
        if (!parse_item(&items[(*count)++], part))
            return error_set(
                err, ERR_BAD_OP,
                "index \"%.*s\" has \"%.*s\" where an integer, a range such as 2:10:2, ... or None "
                "should be",
                TEXT_ARG(text), TEXT_ARG(part));
        rest.at += part.size + (comma != NULL);
        skip_blanks(&rest);
    } while (rest.at < rest.end);
    return 0;
}

/* One end of a range, within `low` to `high`. */
static int64_t end_of_range(const struct item *item, int part, int64_t size, int64_t low, int64_t high,
                            int64_t absent)
{
    int64_t end = item->numbers[part] + (item->numbers[part] < 0 ? size : 0);
    return !item->given[part] ? absent : end < low ? low : end > high ? high : end;
}

static void add_axis(struct view *view, uint64_t size, int64_t stride)
{
    view->strides[view->type.rank] = stride;
    view->type.shape[view->type.rank++] = size;
}

static int pick(struct view *picked, const struct item *item, const struct view *whole, int axis,
                struct error *err)
{
    int64_t size = (int64_t)whole->type.shape[axis], stride = whole->strides[axis], at = item->numbers[START];
    if (item->kind == ITEM_INTEGER) {
        if (at < -size || at >= size)
            return error_set(err, ERR_BAD_OP, "index %.*s is outside axis %d, whose size is %" PRId64,
                             TEXT_ARG(item->text), axis, size);
        picked->offset += (at < 0 ? at + size : at) * stride;
        return 0;
    }
    int64_t step = item->given[STEP] ? item->numbers[STEP] : 1;
    if (step == 0)
        return error_set(err, ERR_BAD_OP, "index %.*s has a step of 0", TEXT_ARG(item->text));
    int64_t low = step > 0 ? 0 : -1, high = low + size;
    int64_t start = end_of_range(item, START, size, low, high, step > 0 ? low : high);
    int64_t stop = end_of_range(item, STOP, size, low, high, step > 0 ? high : low);
    int64_t reach = step > 0 ? stop - start : start - stop,
            count = reach > 0 ? (reach - 1) / llabs(step) + 1 : 0;
    picked->offset += start * stride;
    add_axis(picked, (uint64_t)count, count > 1 ? step * stride : 0);
    return 0;
}

int index_apply(struct view *view, struct text text, struct error *err)
{
    struct item items[MAX_ITEMS + 1];
    size_t count = 0;
    int kinds[ITEM_NEW_AXIS + 1] = {0};
    if (parse_items(items, &count, text, err))
        return ERR_BAD_OP;
    for (size_t i = 0; i < count; i++)
        kinds[items[i].kind]++;

    char shape[SHAPE_TEXT_SIZE];
    int named = kinds[ITEM_INTEGER] + kinds[ITEM_RANGE], rank = view->type.rank;
    if (kinds[ITEM_ELLIPSIS] > 1)
        return error_set(err, ERR_BAD_OP, "index \"%.*s\" has ... twice", TEXT_ARG(text));
    if (named > rank)
        return error_set(err, ERR_BAD_OP, "index \"%.*s\" is for %d ax%cs, but the shape is %s",
                         TEXT_ARG(text), named, named == 1 ? 'i' : 'e', shape_format(shape, &view->type));
    if (rank - kinds[ITEM_INTEGER] + kinds[ITEM_NEW_AXIS] > ARRAY_MAX_RANK)
        return error_set(err, ERR_BAD_OP, "index \"%.*s\" gives more than the %d axes that an array may have",
                         TEXT_ARG(text), ARRAY_MAX_RANK);
    if (kinds[ITEM_ELLIPSIS] == 0)
        items[count++].kind = ITEM_ELLIPSIS;

    struct view picked = {{.dtype = view->type.dtype}, view->value, .offset = view->offset};
    int axis = 0;
    for (const struct item *item = items; item < items + count; item++) {
        if (item->kind == ITEM_NEW_AXIS)
            add_axis(&picked, 1, 0);
        else if (item->kind == ITEM_ELLIPSIS)
            for (int end = axis + rank - named; axis < end; axis++)
                add_axis(&picked, view->type.shape[axis], view->strides[axis]);
        else if (pick(&picked, item, view, axis++, err))
            return ERR_BAD_OP;
    }
    *view = picked;
    return 0;
}

#include "client/lib/params.h"

#include "client/lib/types.h"
#include "protocol/frame.h"

#include <endian.h>

/* The widest headers, whose counts can be filled in afterwards. */
enum { TAG_ARRAY32 = 0xdd, TAG_MAP32 = 0xdf };

struct gpujob_params *gpujob_params_new(void)
{
    return calloc(1, sizeof(struct gpujob_params));
}

void gpujob_params_free(struct gpujob_params *params)
{
    if (params)
        free(params->packed.data);
    free(params);
}

/* The size of the whole value that starts at `at`; 0 if it is more than a message may hold. */
static size_t value_size(const struct bytes *packed, size_t at)
{
    struct frame frame = {0};
    struct error err;
    return frame_scan(&frame, packed->data + at, packed->size - at, &err) || !frame.complete ? 0 : frame.size;
}

/* Of the innermost open map, whose pairs run from `first` to the end, removes the one that has the key that
 * was just written at `key_at`. False if there is none. */
static bool remove_earlier_pair(struct bytes *packed, size_t first, size_t key_at)
{
    size_t key_size = packed->size - key_at;
    for (size_t at = first; at < key_at && !packed->failed;) {
        size_t name = value_size(packed, at), value = name ? value_size(packed, at + name) : 0;
        size_t next = at + name + value;
        if (!value)
            break;
        if (name == key_size && memcmp(packed->data + at, packed->data + key_at, key_size) == 0) {
            memmove(packed->data + at, packed->data + next, packed->size - next);
            packed->size -= next - at;
            return true;
        }
        at = next;
    }
    return false;
}

/* Counts a value and writes its key. False if the value is not to be written. */
static bool start_value(struct gpujob_params *params, const char *key, msgpack_packer *packer)
{
    if (!params || params->mistake)
        return false;
    struct container *inside = params->depth ? &params->open[params->depth - 1] : NULL;
    if ((inside && inside->is_list) != !key) {
        params->mistake = key ? "a value in a list has a key; pass NULL" : "a value in a map has no key";
        return false;
    }
    *packer = gj_bytes_packer(&params->packed);
    if (key) {
        size_t key_at = params->packed.size;
        pack_string(packer, key);
        if (remove_earlier_pair(&params->packed, inside ? inside->count_at + sizeof(uint32_t) : 0, key_at))
            return true;
    }
    if (inside)
        inside->count++;
    else
        params->pairs++;
    return true;
}

void gpujob_params_bool(struct gpujob_params *params, const char *key, bool value)
{
    msgpack_packer packer;
    if (start_value(params, key, &packer))
        pack_bool(&packer, value);
}

void gpujob_params_int(struct gpujob_params *params, const char *key, int64_t value)
{
    msgpack_packer packer;
    if (start_value(params, key, &packer))
        msgpack_pack_int64(&packer, value);
}

void gpujob_params_float(struct gpujob_params *params, const char *key, double value)
{
    msgpack_packer packer;
    if (start_value(params, key, &packer))
        msgpack_pack_double(&packer, value);
}

void gpujob_params_string(struct gpujob_params *params, const char *key, const char *value)
{
    msgpack_packer packer;
    if ((value || !key) && start_value(params, key, &packer))
        pack_string(&packer, value);
}

static void open_container(struct gpujob_params *params, const char *key, bool is_list)
{
    msgpack_packer packer;
    if (!start_value(params, key, &packer))
        return;
    if (params->depth == PARAMS_MAX_DEPTH) {
        params->mistake = "lists and maps nest deeper than 10 levels";
        return;
    }
    const uint8_t header[5] = {is_list ? TAG_ARRAY32 : TAG_MAP32};
    params->open[params->depth++] =
        (struct container){.count_at = params->packed.size + 1, .is_list = is_list};
    gj_bytes_append(&params->packed, header, sizeof header);
}

void gpujob_params_list(struct gpujob_params *params, const char *key)
{
    open_container(params, key, true);
}

void gpujob_params_map(struct gpujob_params *params, const char *key)
{
    open_container(params, key, false);
}

void gpujob_params_end(struct gpujob_params *params)
{
    if (!params || params->mistake || params->packed.failed)
        return;
    if (params->depth == 0) {
        params->mistake = "gpujob_params_end was called with no list or map open";
        return;
    }
    const struct container *ended = &params->open[--params->depth];
    uint32_t count = htobe32(ended->count);
    memcpy(params->packed.data + ended->count_at, &count, sizeof count);
}

int gj_params_check(const struct gpujob_params *params, struct error *err)
{
    if (params->packed.failed)
        return gj_out_of_memory(err);
    if (params->mistake)
        return error_set(err, ERR_BAD_REQUEST, "%s", params->mistake);
    if (params->depth > 0)
        return error_set(err, ERR_BAD_REQUEST, "a list or map is still open; call gpujob_params_end");
    return 0;
}

void gj_params_pack(struct bytes *out, const struct gpujob_params *params, size_t more_pairs)
{
    msgpack_packer packer = gj_bytes_packer(out);
    msgpack_pack_map(&packer, params->pairs + more_pairs);
    gj_bytes_append(out, params->packed.data, params->packed.size);
}

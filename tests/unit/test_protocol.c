#include "protocol/frame.h"
#include "protocol/text.h"

#include <msgpack.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void pack_every_format(msgpack_packer *packer)
{
    static const char filler[70000];
    static const size_t sizes[] = {0, 1, 2, 3, 4, 8, 15, 16, 31, 32, 255, 256, 65535, 65536};
    enum { SIZE_COUNT = sizeof sizes / sizeof sizes[0] };

    msgpack_pack_array(packer, 3 * SIZE_COUNT + 2 * 63 + 7);
    for (size_t i = 0; i < SIZE_COUNT; i++) {
        msgpack_pack_str_with_body(packer, filler, sizes[i]);
        msgpack_pack_bin_with_body(packer, filler, sizes[i]);
        msgpack_pack_ext_with_body(packer, filler, sizes[i], 1);
    }
    for (int shift = 0; shift < 63; shift++) {
        msgpack_pack_int64(packer, INT64_C(1) << shift);
        msgpack_pack_int64(packer, -(INT64_C(1) << shift));
    }
    msgpack_pack_true(packer);
    msgpack_pack_float(packer, 1);
    msgpack_pack_double(packer, 1);
    for (size_t i = 0; i < 4; i++) {
        size_t pairs = (size_t[]){0, 15, 16, 65536}[i];
        msgpack_pack_map(packer, pairs);
        for (size_t k = 0; k < 2 * pairs; k++)
            msgpack_pack_nil(packer);
    }
}

static void a_message_ends_where_msgpack_ended_it_however_it_arrives(void **state)
{
    (void)state;
    msgpack_sbuffer message;
    msgpack_packer packer;
    msgpack_sbuffer_init(&message);
    msgpack_packer_init(&packer, &message, msgpack_sbuffer_write);
    pack_every_format(&packer);
    size_t size = message.size;
    msgpack_pack_nil(&packer);

    struct error err;
    struct frame whole = {0}, trickled = {0};
    assert_int_equal(frame_scan(&whole, message.data, message.size, &err), 0);
    assert_true(whole.complete);
    assert_int_equal(whole.size, size);
    for (size_t available = 0; available <= size; available++) {
        assert_int_equal(frame_scan(&trickled, message.data, available, &err), 0);
        assert_int_equal(trickled.complete, available == size);
        assert_true(trickled.size <= size);
    }
    msgpack_sbuffer_destroy(&message);
}

static int scan(const char *bytes, size_t size)
{
    struct error err;
    return frame_scan(&(struct frame){0}, bytes, size, &err);
}

static void each_limit_is_exact(void **state)
{
    (void)state;
    char nested[MAX_MESSAGE_DEPTH + 1];
    memset(nested, 0x91, sizeof nested);
    assert_int_equal(scan(nested, MAX_MESSAGE_DEPTH), 0);
    assert_int_equal(scan(nested, MAX_MESSAGE_DEPTH + 1), ERR_TOO_LARGE);
    assert_int_equal(scan("\xdd\x00\x04\x93\xe0", 5), 0); /* 300,000 elements */
    assert_int_equal(scan("\xdd\x00\x04\x93\xe1", 5), ERR_TOO_LARGE);
    assert_int_equal(scan("\xc6\x04\x0f\xff\xfb", 5), 0); /* 65 MiB with its header */
    assert_int_equal(scan("\xc6\x04\x0f\xff\xfc", 5), ERR_TOO_LARGE);
}

static void assert_copied(const char *text, size_t room, const char *expected)
{
    char out[32];
    assert_int_equal(text_copy_utf8(out, room, text_of(text)), strlen(expected));
    assert_string_equal(out, expected);
}

static void copied_text_is_always_utf8(void **state)
{
    (void)state;
    assert_copied("aé€\xf0\x9f\x99\x82", 32, "aé€\xf0\x9f\x99\x82");
    assert_copied("aé€", 6, "aé");
    assert_copied("\xff\x80z\xe2\x82", 32, "??z??");
    assert_copied("\xc0\xaf", 32, "??");           /* overlong */
    assert_copied("\xed\xa0\x80", 32, "???");      /* a surrogate */
    assert_copied("\xf4\x90\x80\x80", 32, "????"); /* past U+10FFFF */
}

static void only_whole_characters_that_control_nothing_are_printable(void **state)
{
    (void)state;
    static const char *const printable[] = {" ", "~", "\xc2\xa0", "€", "\xf0\x9f\x99\x82"};
    static const char *const others[] = {"", "\x1b[", "\x7f", "\xc2\x9b", "\x80", "\xe2\x82", "\xc0\xaf"};
    for (size_t i = 0; i < sizeof printable / sizeof *printable; i++)
        assert_int_equal(text_printable_size(text_of(printable[i])), strlen(printable[i]));
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        assert_int_equal(text_printable_size(text_of(others[i])), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_ends_where_msgpack_ended_it_however_it_arrives),
        cmocka_unit_test(each_limit_is_exact),
        cmocka_unit_test(copied_text_is_always_utf8),
        cmocka_unit_test(only_whole_characters_that_control_nothing_are_printable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

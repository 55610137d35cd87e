#include "daemon/base/mailbox.h"

#include "daemon/base/basics.h"
#include "daemon/base/prefetch.h"

int mailbox_init(struct mailbox *mailbox, uv_loop_t *loop)
{
    *mailbox = (struct mailbox){.lock = BRIEF_MUTEX};
    list_init(&mailbox->letters);
    return uv_async_init(loop, &mailbox->wake, NULL);
}

void mailbox_post(struct mailbox *mailbox, struct list *letters)
{
    pthread_mutex_lock(&mailbox->lock);
    list_splice(&mailbox->letters, letters);
    mailbox->filled = true;
    /* Under the lock, since the loop may close the mailbox once it has the last letter. */
    if (atomic_exchange(&mailbox->asleep, false))
        uv_async_send(&mailbox->wake);
    pthread_mutex_unlock(&mailbox->lock);
}

bool mailbox_allow_sleep(struct mailbox *mailbox)
{
    mailbox->asleep = true;
    return !mailbox->filled;
}

bool mailbox_deliver(struct mailbox *mailbox)
{
    if (mailbox->asleep)
        mailbox->asleep = false;
    if (!mailbox->filled)
        return false;

    struct list letters;
    list_init(&letters);
    pthread_mutex_lock(&mailbox->lock);
    list_splice(&letters, &mailbox->letters);
    mailbox->filled = false;
    pthread_mutex_unlock(&mailbox->lock);

    for (struct letter *letter; (letter = list_pop(&letters, struct letter, link));) {
        /* Letters come in runs of a kind. */
        prefetch_to_write(letters.next->next, sizeof *letter);
        prefetch_to_write(letters.next, letter->bytes);
        letter->deliver(letter);
    }
    return true;
}

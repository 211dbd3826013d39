/* The daemon's half of `cubinctl export` and `import`. proto/bundle.h has the fields. */
#include "daemon/entry/key.h"
#include "daemon/admin/command.h"
#include "compiler/arch.h"
#include "daemon/store/catalog.h"
#include "proto/bundle.h"
#include "daemon/util/digest.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <string.h>

#define PAGE_ENTRIES 128
#define PAGE_BYTES (2 * MIB)

struct export_page {
	struct command_call *call;
	struct arch archs[ARCH_LIST_MAX];
	size_t arch_count;
	int64_t used_since_us; /* 0 for any age */
	bool archs_only;
};

static void read_filters(struct export_page *page, struct span question)
{
	struct reader reader = reader_of(question);
	uint64_t age_ms = fields_number(question, TRANSFER_MAX_AGE_MS, 0);
	int64_t now = wall_clock_us();
	struct field field;

	page->archs_only = fields_number(question, TRANSFER_ARCHS_ONLY, 0);
	if (age_ms)
		page->used_since_us =
			age_ms < (uint64_t)now / 1000 ? now - (int64_t)age_ms * 1000 : 1;
	while (field_next(&reader, &field))
		if (field.tag == TRANSFER_ARCH)
			reader.bad |= page->arch_count == ARCH_LIST_MAX ||
				      !arch_parse(&page->archs[page->arch_count++],
						  field_terminated(&reader, &field));
	if (reader.bad)
		call_fail(page->call, FAILURE_INVALID, "the command is malformed");
}

/* An arch that cannot be read, such as "all", may be any; a worker's compiler has refused it. */
static bool arch_is_wanted(const struct export_page *page, const struct entry *entry,
			   struct span text)
{
	bool wanted = false;
	struct arch arch;

	if (!arch_parse(&arch, text))
		return request_types[request_kind_labelled(entry->kind)].client_made;
	for (const struct arch *each = page->archs;
	     !wanted && each < page->archs + page->arch_count; each++)
		wanted = each->number == arch.number && (!each->ptx_only || arch.ptx_only) &&
			 (!each->suffix || each->suffix == arch.suffix);
	return wanted;
}

/* A request that names no arch is made on every GPU alike. */
static bool is_wanted(const struct export_page *page, const struct entry *entry)
{
	bool wanted = page->arch_count == 0 || !entry->arch[0];

	for (const char *rest = entry->arch, *end; !wanted && *rest; rest = end + (*end != 0)) {
		end = strchrnul(rest, ',');
		wanted = arch_is_wanted(page, entry, span_of(rest, (size_t)(end - rest)));
	}
	return wanted && entry->used_us >= page->used_since_us;
}

static void put_variant(struct export_page *page, const struct variant *variant)
{
	size_t opened = field_open(&page->call->reply, TRANSFER_ENTRY);
	int r = envelope_write(&page->call->reply, variant, page->call->admin->tier->keyring);

	field_close(&page->call->reply, opened);
	if (r < 0)
		call_fail(page->call, FAILURE_LIMIT, "an entry cannot be exported: %s",
			  strerror(-r));
}

static void cannot_read(struct command_call *call)
{
	call_fail(call, FAILURE_BUSY, "the store cannot be read; the daemon's log says why");
}

/* A damaged entry has been counted and removed, and the bundle goes without it. */
static void put_entry(struct export_page *page, const struct entry *entry)
{
	struct variant *variant = NULL;

	if (!is_wanted(page, entry))
		return;
	if (page->archs_only) {
		field_put_text(&page->call->reply, TRANSFER_ARCH, entry->arch);
		return;
	}
	int r = catalog_read(page->call->admin->store, entry, &variant);
	if (r == 0 && variant->owner != OWNER_ANYONE)
		field_put(&page->call->reply, TRANSFER_WITHHELD, span_of("", 0));
	else if (r == 0 && !variant->withdrawn)
		put_variant(page, variant);
	else if (r != 0 && r != -ENOENT && r != -EBADMSG)
		cannot_read(page->call);
	variant_unref(variant);
}

static void put_page(struct export_page *page)
{
	struct command_call *call = page->call;
	int64_t after = (int64_t)fields_number(call->data, TRANSFER_CURSOR, 0);
	struct entries entries = { 0 };
	size_t done = 0;

	if (catalog_after(call->admin->store, call->uid, after, PAGE_ENTRIES, &entries) < 0)
		cannot_read(call);
	while (done < entries.count && !call->failure && call->reply.len < PAGE_BYTES)
		put_entry(page, &entries.at[done++]);
	if (done)
		field_put_number(&call->reply, TRANSFER_CURSOR, (uint64_t)entries.at[done - 1].row);
	arena_deinit(&entries.arena);
}

static void put_one(struct export_page *page, const struct entry_name *name)
{
	const uint8_t *key = name->key, *id = name->id;
	char hex[2 * DIGEST_SIZE + 1];
	struct variants bundled = { 0 };
	struct entries entries = { 0 };
	struct command_call *call = page->call;

	hex_encode(hex, id, DIGEST_SIZE);
	if (catalog_match(call->admin->store, call->uid, hex, 1, &entries) < 0)
		cannot_read(call);
	else if (entries.count)
		put_entry(page, entries.at);
	/* The name is only the client's word, so this is not for other users. */
	else if (call->uid == STORE_ANYONE && !page->used_since_us)
		bundles_find(call->admin->bundles, key, &bundled);
	for (size_t i = 0; i < bundled.count; i++)
		if (memcmp(bundled.at[i]->id, id, DIGEST_SIZE) == 0)
			put_variant(page, bundled.at[i]);
	variants_deinit(&bundled);
	arena_deinit(&entries.arena);
}

static void do_export(struct command_call *call)
{
	struct export_page page = { .call = call };
	size_t opened = field_open(&call->reply, TAG_DATA);
	struct entry_name name;
	struct span request, trace, given;

	read_filters(&page, call->data);
	if (call->failure)
		return;
	if (fields_find(call->data, TRANSFER_REQUEST, &request)) {
		fields_find(call->data, TRANSFER_TRACE, &trace);
		key_of_request(name.key, request);
		digest_of(name.id, span_of(name.key, DIGEST_SIZE), trace);
		put_one(&page, &name);
	} else if (fields_find(call->data, TRANSFER_NAME, &given) && given.len == sizeof(name)) {
		put_one(&page, memcpy(&name, given.data, sizeof(name)));
	} else {
		put_page(&page);
	}
	field_close(&call->reply, opened);
}

static void too_large(struct command_call *call)
{
	call_fail(call, FAILURE_LIMIT, "an entry is larger than the whole cache (--max-size)");
}

static void do_import(struct command_call *call)
{
	bool check_only = fields_number(call->data, TRANSFER_CHECK_ONLY, 0);
	struct reader reader = reader_of(call->data);
	struct variant *variant;
	struct field field;
	struct why why;

	while (!call->failure && field_next(&reader, &field)) {
		if (field.tag != TRANSFER_ENTRY)
			continue;
		int r = field.value.len > call->admin->config->max_size
				? -EFBIG
				: envelope_open(&variant, field.value, NULL,
						call->admin->tier->keyring, &why);
		if (r == -EFBIG)
			too_large(call);
		else if (r == -ESTALE)
			log_warn("an entry to import %s, and is left out", why.text);
		else if (r < 0)
			call_fail(call, FAILURE_INVALID, "an entry %s", why.text);
		else if (check_only)
			variant_unref(variant);
		else
			variants_add(&call->added, variant);
	}
	if (reader.bad)
		call_fail(call, FAILURE_INVALID, "the command is malformed");

	int r = call->failure || !call->added.count
			? 0
			: store_put(call->admin->store, &call->added, STORE_ANYONE);
	if (r == -EFBIG)
		too_large(call);
	else if (r < 0)
		call_fail(call, FAILURE_BUSY,
			  "the store cannot be written; the daemon's log says why");
	if (call->failure)
		variants_deinit(&call->added);
}

/* Each does one page or batch at a time, so that others get their turn at the store. */
const struct command_handler transfer_commands[] = {
	{ .name = "export", .work = do_export },
	{ .name = "import", .admin_only = true, .work = do_import },
	{ 0 },
};

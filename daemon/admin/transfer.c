/* The daemon's half of `cubinctl export` and `import`. proto/bundle.h has the fields. */
#include "daemon/entry/key.h"
#include "daemon/admin/inspect.h"
#include "compiler/arch.h"
#include "proto/bundle.h"
#include "proto/row.h"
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
	bool names_only;
	size_t sealed; /* bytes */
};

static void read_filters(struct export_page *page, struct span question)
{
	struct reader reader = reader_of(question);
	uint64_t age_ms = fields_number(question, TRANSFER_MAX_AGE_MS, 0);
	int64_t now = wall_clock_us();
	struct field field;

	page->archs_only = fields_number(question, TRANSFER_ARCHS_ONLY, 0);
	page->names_only = fields_number(question, TRANSFER_NAMES_ONLY, 0);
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
	struct buf *out = &page->call->reply;
	size_t start = out->len, opened = field_open(out, TRANSFER_ENTRY);
	int r = envelope_write(out, variant, page->call->admin->tier->keyring);

	field_close(out, opened);
	page->sealed += out->len - start;
	if (r == 0 && manifest_service(variant))
		field_put(out, TRANSFER_MANIFEST, span_of("", 0));
	if (r == -EKEYREJECTED) {
		out->len = start;
		field_put(out, TRANSFER_UNVOUCHED, span_of("", 0));
	} else if (r == 0 && page->names_only) {
		out->len = start;
		opened = field_open(out, TRANSFER_NAME);
		buf_append(out, variant->key, DIGEST_SIZE);
		buf_append(out, variant->id, DIGEST_SIZE);
		field_close(out, opened);
	} else if (r < 0) {
		call_fail(page->call, FAILURE_LIMIT, "an entry cannot be exported: %s",
			  strerror(-r));
	}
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
	if (r == 0 && variant->owner != PRINCIPAL_ANYONE)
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
	SCOPED(entries) entries = { 0 };
	size_t done = 0;

	if (catalog_after(call->admin->store, call->viewer, after, PAGE_ENTRIES, &entries) < 0)
		cannot_read(call);
	while (done < entries.count && !call->failure && page->sealed < PAGE_BYTES)
		put_entry(page, &entries.at[done++]);
	if (done)
		field_put_number(&call->reply, TRANSFER_CURSOR, (uint64_t)entries.at[done - 1].row);
}

static void put_one(struct export_page *page, const struct entry_name *name)
{
	SCOPED(entries) entries = { 0 };
	struct variant *bundled = NULL;

	if (inspect_find_stored(page->call, name, &entries))
		put_entry(page, entries.at);
	else if (!page->used_since_us && (bundled = inspect_find_bundled(page->call, name)))
		put_variant(page, bundled);
	variant_unref(bundled);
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
			: store_put(call->admin->store, &call->added, PRINCIPAL_ANYONE);
	if (r == -EFBIG)
		too_large(call);
	else if (r < 0)
		call_fail(call, FAILURE_BUSY,
			  "the store cannot be written; the daemon's log says why");
	if (call->failure)
		variants_deinit(&call->added);
	for (size_t i = 0; i < call->added.count; i++) {
		const char *service = manifest_service(call->added.at[i]);
		if (!service)
			continue;
		service_mark(call->admin->place->dir, service);
		field_put(&call->reply, TRANSFER_MANIFEST, span_of("", 0));
	}
}

/* A row for each sealed entry, as `ls` would have it once imported. Nothing is stored. */
static void do_describe(struct command_call *call)
{
	static const struct keyring no_keys;
	struct reader reader = reader_of(call->data);
	struct variant *variant;
	struct why why;

	for (struct field field; !call->failure && field_next(&reader, &field);) {
		int r = envelope_open(&variant, field.value, NULL, &no_keys, &why);
		if (r < 0 && r != -ESTALE)
			call_fail(call, FAILURE_INVALID, "an entry %s", why.text);
		if (r < 0)
			continue;
		struct entry entry = { .kind = row_text(variant->label, "kind"),
				       .name = row_text(variant->label, "name"),
				       .arch = row_text(variant->label, "arch"),
				       .size = field.value.len,
				       .failed = variant->failed,
				       .source = variant->source,
				       .unstored = variant };
		memcpy(entry.id, variant->id, DIGEST_SIZE);
		memcpy(entry.key, variant->key, DIGEST_SIZE);
		field_close(&call->reply, inspect_open_row(call, &entry));
		variant_unref(variant);
	}
}

/* Each does one page or batch at a time, so that others get their turn at the store. */
const struct command_handler transfer_commands[] = {
	{ .name = "export", .work = do_export },
	{ .name = "import", .admin_only = true, .work = do_import },
	{ .name = "describe", .admin_only = true, .work = do_describe },
	{ 0 },
};

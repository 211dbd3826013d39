/* The default number of workers, under the cgroup layouts that containers and Slurm make. */
#include "tests/unit/unit.h"

#include "daemon/util/resources.h"

#define GIB (UINT64_C(1) << 30)

static uint64_t fewer(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static void a_parents_limits_count_in_version_2(void **state)
{
	struct resources whole = resources_limits(scratch_dir());

	scratch_write("proc/self/cgroup", BYTES("0::/job/step\n"));
	scratch_write("sys/fs/cgroup/job/step/cpu.max", BYTES("max 100000\n"));
	scratch_write("sys/fs/cgroup/job/step/memory.max", BYTES("max\n"));
	assert_int_equal(resources_limits(scratch_dir()).cpus, whole.cpus);
	assert_int_equal(resources_limits(scratch_dir()).memory, whole.memory);

	scratch_write("sys/fs/cgroup/job/cpu.max", BYTES("150000 100000\n"));
	scratch_write("sys/fs/cgroup/job/memory.max", BYTES("536870912\n"));
	assert_int_equal(resources_limits(scratch_dir()).cpus, fewer(whole.cpus, 2));
	assert_int_equal(resources_limits(scratch_dir()).memory, GIB / 2);

	scratch_write("sys/fs/cgroup/cpu.max", BYTES("50000 100000\n"));
	assert_int_equal(resources_limits(scratch_dir()).cpus, 1);
}

/* A container sees its own group at the top, whatever /proc calls it. */
static void version_1_is_read_in_a_container(void **state)
{
	scratch_write("proc/self/cgroup", BYTES("5:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n"));
	scratch_write("sys/fs/cgroup/memory/memory.limit_in_bytes", BYTES("536870912\n"));
	scratch_write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", BYTES("100000\n"));
	scratch_write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", BYTES("100000\n"));

	struct resources machine = resources_limits(scratch_dir());
	assert_int_equal(machine.cpus, 1);
	assert_int_equal(machine.memory, GIB / 2);
}

static void each_worker_has_a_cpu_and_a_gigabyte(void **state)
{
	assert_int_equal(resources_workers((struct resources){ 16, 128 * GIB }), 15);
	assert_int_equal(resources_workers((struct resources){ 8, 128 * GIB }), 7);
	assert_int_equal(resources_workers((struct resources){ 7, 128 * GIB }), 7);
	assert_int_equal(resources_workers((struct resources){ 64, 4 * GIB }), 4);
	assert_int_equal(resources_workers((struct resources){ 8, GIB / 2 }), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(a_parents_limits_count_in_version_2),
		scratch_test(version_1_is_read_in_a_container),
		cmocka_unit_test(each_worker_has_a_cpu_and_a_gigabyte),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

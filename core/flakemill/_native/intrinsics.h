/* What Cython cannot spell: unaligned loads, AVX2, atomics, huge pages and signals. */
#ifndef FLAKEMILL_INTRINSICS_H
#define FLAKEMILL_INTRINSICS_H

#include <Python.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "flakemill's core needs a little-endian processor"
#endif

#if defined(__x86_64__)
#include <immintrin.h>

#define FM_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt"))) static inline
#define FM_LOAD(at) _mm256_loadu_si256((const __m256i *)(at))
#define FM_LOAD_HALF(at) _mm_loadu_si128((const __m128i *)(at))
#define FM_CHOOSE(avx2, name, ...) ((avx2) ? name##_avx2(__VA_ARGS__) : name##_plain(__VA_ARGS__))

static inline int fm_has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

#else

#define FM_CHOOSE(avx2, name, ...) name##_plain(__VA_ARGS__)
static inline int fm_has_avx2(void) { return 0; }

#endif

static inline uint64_t fm_load64(const void *at) { uint64_t v; memcpy(&v, at, 8); return v; }
static inline uint32_t fm_load32(const void *at) { uint32_t v; memcpy(&v, at, 4); return v; }
static inline uint16_t fm_load16(const void *at) { uint16_t v; memcpy(&v, at, 2); return v; }
static inline void fm_store64(void *at, uint64_t v) { memcpy(at, &v, 8); }
static inline void fm_store32(void *at, uint32_t v) { memcpy(at, &v, 4); }
static inline void fm_store16(void *at, uint16_t v) { memcpy(at, &v, 2); }

typedef int32_t fm_four __attribute__((vector_size(16)));

static inline fm_four fm_lesser(fm_four a, fm_four b) { return b ^ ((a ^ b) & (a < b)); }

/* The compiler's own vectors, which become SSE2 or NEON. */
static inline int32_t fm_least_of_16(const int32_t *values) {
    fm_four v[4];
    memcpy(v, values, sizeof v);
    fm_four m = fm_lesser(fm_lesser(v[0], v[1]), fm_lesser(v[2], v[3]));
    m = fm_lesser(m, (fm_four){m[2], m[3], m[0], m[1]});
    return m[0] < m[1] ? m[0] : m[1];
}

#define fm_unlikely(condition) __builtin_expect(!!(condition), 0)
#define fm_acquire(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
#define fm_release(at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
#define fm_fetch_add(at, amount) __atomic_fetch_add(at, amount, __ATOMIC_ACQ_REL)

/* Changes zero to `value`, unless another thread came first. */
static inline int fm_claim(uint64_t *at, uint64_t value) {
    uint64_t zero = 0;
    return __atomic_compare_exchange_n(at, &zero, value, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

/* Where a C-contiguous array keeps its items. A typed memoryview would do, at seconds of compile time. */
static inline void *fm_items_of(PyObject *array) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_SIMPLE) < 0) return NULL;
    void *items = view.buf;
    PyBuffer_Release(&view);
    return items;
}

#define FM_HUGE_PAGE ((size_t)2 << 20)

/* Whole pages, so that the mapping stays in one piece and realloc() can still move it without a copy. */
static inline void fm_prefer_huge_pages(void *at, size_t size) {
#ifdef MADV_HUGEPAGE
    size_t lead = (uintptr_t)at % (size_t)sysconf(_SC_PAGESIZE);
    if (size >= FM_HUGE_PAGE) madvise((char *)at - lead, size + lead, MADV_HUGEPAGE);
#endif
}

#ifdef __SANITIZE_ADDRESS__ /* which sees overruns only in what malloc gave */
static inline void *fm_map_table(size_t size) { return calloc(size, 1); }
static inline void fm_unmap_table(void *at, size_t size) { free(at); }
#else
/* Zeroed memory for a table that is read at random; `size` is a power of two. NULL if there is none. */
static inline void *fm_map_table(size_t size) {
    size_t spare = size >= FM_HUGE_PAGE ? FM_HUGE_PAGE : 0;
    char *at = mmap(NULL, size + spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (at == MAP_FAILED) return NULL;
    if (spare) {
        size_t lead = -(uintptr_t)at % spare;
        if (lead) munmap(at, lead);
        at += lead;
        munmap(at + size, spare - lead);
        fm_prefer_huge_pages(at, size);
    }
    return at;
}

static inline void fm_unmap_table(void *at, size_t size) {
    if (at) munmap(at, size);
}
#endif

/* Runs Python's signal handlers if it is past *due, and sets *due a tenth of a second ahead. Call it
   without the GIL, from a Python thread. If it returns true, that thread has an exception set. */
static inline int fm_interrupted(double *due) {
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    double now = clock.tv_sec + 1e-9 * clock.tv_nsec;
    if (now < *due) return 0;
    int first_call = *due == 0;
    *due = now + 0.1;
    if (first_call) return 0;
    PyGILState_STATE state = PyGILState_Ensure();
    int raised = PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return raised;
}

/* With the GIL again: passes that exception on. */
static inline int fm_raise_pending(void) { return PyErr_Occurred() ? -1 : 0; }

#endif

// Stands in for libcupti, and for the calls of libcuda that the tracer makes. cuda-program.c drives it.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
  uint32_t kind; uint8_t copy_kind, unused; uint16_t registers; uint64_t bytes, start, end;
  uint32_t copy_device, padding, device, context, stream, grid[3], block[3], static_shared, dynamic_shared;
  uint32_t local, local_total, correlation; int64_t grid_id; const char* name;
} Record;
_Static_assert(__builtin_offsetof(Record, grid) == 52 && __builtin_offsetof(Record, name) == 104, "CUPTI's layout");
typedef struct { uint32_t site; const char* name; void* parameters; uint32_t* result; void* unused[4]; uint32_t correlation; } CallbackData;

static void (*on_call)(void*, uint32_t, uint32_t, const void*);
static void (*on_wanted)(uint8_t**, size_t*, size_t*);
static void (*on_full)(void*, uint32_t, uint8_t*, size_t, size_t);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Record pending[4096];
static size_t count, dropped;
static int enabled[64], held;
static uint32_t correlation;
static uint64_t now = 1700000000000000000;

int cuptiSubscribe(void** handle, void* callback, void* data) {
  if (getenv("SUBSCRIBE_STATUS")) return atoi(getenv("SUBSCRIBE_STATUS"));
  on_call = callback; *handle = &on_call;
  return 0;
}
int cuptiEnableCallback(uint32_t on, void* handle, int domain, uint32_t id) { return handle == &on_call && on_call ? 0 : 1; }
int cuptiGetVersion(uint32_t* version) { *version = 130001; return 0; }
int cuptiActivityRegisterCallbacks(void* wanted, void* full) { on_wanted = wanted; on_full = full; return 0; }
int cuptiActivityEnable(int kind) { enabled[kind] = 1; return 0; }
int cuptiActivityDisable(int kind) { enabled[kind] = 0; return 0; }
int cuptiFinalize(void) { on_call = 0; return 0; }
int cuptiActivityGetNumDroppedRecords(void* context, uint32_t stream, size_t* out) { *out = dropped; dropped = 0; return 0; }
int cuptiActivityGetNextRecord(uint8_t* buffer, size_t valid, Record** record) {
  *record = *record ? *record + 1 : (Record*)buffer;
  return (uint8_t*)*record < buffer + valid ? 0 : 12;
}
// Delivers the records last first, since CUPTI promises no order.
int cuptiActivityFlushAll(uint32_t forced) {
  pthread_mutex_lock(&lock);
  if (count && (forced || !held)) {
    uint8_t* buffer; size_t size, max_records;
    on_wanted(&buffer, &size, &max_records);
    for (size_t i = 0; i < count; i++) ((Record*)buffer)[i] = pending[count - 1 - i];
    on_full(0, 0, buffer, size, count * sizeof(Record));
    count = 0;
  }
  pthread_mutex_unlock(&lock);
  return 0;
}

int cuDriverGetVersion(int* version) { *version = 13000; return 0; }
int cuDeviceGetCount(int* devices) { *devices = 2; return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char* name, int length, int device) { snprintf(name, length, "%s", getenv("MODEL") ? getenv("MODEL") : "Stand-in GPU"); return 0; }
int cuDeviceGetUuid_v2(uint8_t* uuid, int device) { memset(uuid, 0, 16); uuid[15] = device; return 0; }

void stand_in_call(uint32_t domain, uint32_t id) {
  uint32_t success = 0;
  uint64_t graph = 1;
  correlation++;
  for (uint32_t site = 0; on_call && site < (domain == 1 ? 2 : 1); site++) on_call(0, domain, id, &(CallbackData){site, "", &graph, &success, {0}, correlation});
}
// A duration of 0 makes a launch that has not finished.
void stand_in_record(uint32_t kind, const char* name, uint32_t device, uint64_t wait, uint64_t duration) {
  pthread_mutex_lock(&lock);
  now += wait;
  if (enabled[kind])
    pending[count++] = (Record){.kind = kind, .copy_kind = 1, .registers = 40, .bytes = 4096, .start = now, .end = duration ? now + duration : 0,
                                .copy_device = device, .device = device, .grid = {8, 4, 1}, .block = {128, 1, 1}, .static_shared = 512, .dynamic_shared = 1024, .correlation = correlation, .name = name};
  now += duration;
  pthread_mutex_unlock(&lock);
}
// Delivers a buffer that another client gave to CUPTI. It has Kineto's size, and reading or freeing it crashes.
void stand_in_foreign_buffer(uint32_t records) {
  size_t size = 4 << 20, margin = 1 << 16;
  uint8_t* pages = mmap(0, margin + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  on_full(0, 0, pages + margin, size, records * sizeof(Record));
}
void stand_in_drop(void) { dropped++; }
void stand_in_hold(void) { held = 1; }

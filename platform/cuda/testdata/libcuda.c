// A stand-in for the NVIDIA driver: two GPUs whose memory is the host's and whose work is done as it is enqueued.
// As the real one does, it keeps the current context for each thread. Every kernel is
//   store(long* out, long value)
// which writes its value, the threads of its grid, its shared memory, and the sum of its launch attributes.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define UNUSED __attribute__((unused))
#define IN_CONTEXT if (!current) return INVALID_CONTEXT
#define OWNED(object) if (current != (object)->context) return INVALID_CONTEXT

enum { OK, INVALID_VALUE, OUT_OF_MEMORY, INVALID_PTX = 218, INVALID_CONTEXT = 201, NOT_FOUND = 500 };
enum { CAPTURE_UNSUPPORTED = 900, CAPTURE_UNJOINED = 904 };
enum { GPUS = 2, MEMORY = 1 << 30, DEFAULT_SHARED = 48 << 10 };

// One type serves for streams, events, modules, functions and graphs.
typedef struct Object {
  intptr_t context;
  struct Object* origin;    // the stream that began the capture which this one is in
  struct Object* recorder;  // the capturing stream that last recorded this event
  int nodes, shared, forked, branches;
  int early;  // for a module, that its kernels let the next start before they end; for a stream, that its last does
} Object;

static _Thread_local intptr_t current;
static atomic_long live, peers, last_priority;
static char *_Atomic pinned;

long mockLive(void) { return live; }
long mockPeers(void) { return peers; }
long mockPriority(void) { return last_priority; }

static int create(Object** out) {
  IN_CONTEXT;
  *out = calloc(1, sizeof(Object));
  (*out)->context = current;
  live++;
  return OK;
}
static int release(void* p) {
  IN_CONTEXT;
  free(p);
  live--;
  return OK;
}
static int destroy(Object* o) { OWNED(o); return release(o); }
static int touch(Object* o) { OWNED(o); return OK; }

// runs reports whether work is to be done now, and otherwise adds it to the capture.
static int runs(Object* stream) {
  if (stream->origin) stream->origin->nodes++;
  return !stream->origin;
}

int cuGetErrorName(int code UNUSED, const char** text) { *text = "CUDA_ERROR_MOCK"; return OK; }
int cuGetErrorString(int code UNUSED, const char** text) { *text = "it went wrong"; return OK; }
int cuInit(unsigned flags UNUSED) { return OK; }
// NVRTC looks here for the driver's cache of compiled code.
int cuGetExportTable(void** table UNUSED, void* id UNUSED) { return NOT_FOUND; }
static int driverVersion(void) { return getenv("MOCK_CUDA_VERSION") ? atoi(getenv("MOCK_CUDA_VERSION")) : 13010; }
int cuDriverGetVersion(int* version) { *version = driverVersion(); return OK; }
int cuDeviceGetCount(int* count) { *count = GPUS; return OK; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return OK; }
int cuDeviceGetName(char* name, int size, int device UNUSED) { strncpy(name, "Mock GPU", size); return OK; }
int cuDeviceTotalMem_v2(size_t* size, int device UNUSED) { *size = MEMORY; return OK; }
int cuDeviceGetAttribute(int* value, int attribute, int device UNUSED) {
  static const int values[101] = {[1] = 1024, [10] = 32, [16] = 132, [38] = 50 << 20, [75] = 9, [97] = 227 << 10};
  *value = values[attribute];
  return OK;
}
int cuDeviceCanAccessPeer(int* can, int from, int to) { *can = from != to; return OK; }
int cuDevicePrimaryCtxRetain(intptr_t* context, int device) { *context = device + 1; live++; return OK; }
int cuDevicePrimaryCtxRelease_v2(int device UNUSED) { live--; return OK; }
int cuCtxSetCurrent(intptr_t context) { current = context; return OK; }
int cuCtxEnablePeerAccess(intptr_t peer, unsigned flags UNUSED) { peers |= 1 << (current * 4 + peer); return OK; }
int cuCtxGetStreamPriorityRange(int* least, int* greatest) { IN_CONTEXT; *least = 0; *greatest = -5; return OK; }

int cuMemGetInfo_v2(size_t* available, size_t* total) { IN_CONTEXT; *available = *total = MEMORY; return OK; }
int cuMemAlloc_v2(void** p, size_t size) {
  IN_CONTEXT;
  if (size > MEMORY || posix_memalign(p, 256, size)) return OUT_OF_MEMORY;
  live++;
  return OK;
}
int cuMemHostAlloc(void** p, size_t size, unsigned flags UNUSED) {
  int status = cuMemAlloc_v2(p, size);
  pinned = *p;
  return status;
}
int cuMemFree_v2(void* p) { return release(p); }
int cuMemFreeHost(void* p) { pinned = NULL; return release(p); }
int cuPointerGetAttributes(unsigned count UNUSED, int* attributes UNUSED, unsigned** results, char* p) {
  *results[0] = p == pinned;
  return OK;
}
int cuMemcpyAsync(void* dst, void* src, size_t size, Object* stream) {
  OWNED(stream);
  if (runs(stream)) memcpy(dst, src, size);
  return OK;
}
int cuMemcpyHtoDAsync_v2(void* dst, void* src, size_t size, Object* stream) { return cuMemcpyAsync(dst, src, size, stream); }
int cuMemcpyDtoHAsync_v2(void* dst, void* src, size_t size, Object* stream) { return cuMemcpyAsync(dst, src, size, stream); }
#define MEMSET(name, type) \
  int name(type* dst, type value, size_t count, Object* stream) { \
    OWNED(stream); \
    for (size_t i = runs(stream) ? 0 : count; i < count; i++) dst[i] = value; \
    return OK; \
  }
MEMSET(cuMemsetD8Async, uint8_t)
MEMSET(cuMemsetD16Async, uint16_t)
MEMSET(cuMemsetD32Async, uint32_t)

int cuStreamCreateWithPriority(Object** stream, unsigned flags, int priority) {
  last_priority = priority;
  return flags == 1 ? create(stream) : INVALID_VALUE;
}
int cuStreamDestroy_v2(Object* stream) { return destroy(stream); }
int cuStreamGetCtx(Object* stream, intptr_t* context) { *context = stream ? stream->context : current; return OK; }
int cuStreamQuery(Object* stream) { return stream->origin ? CAPTURE_UNSUPPORTED : touch(stream); }
int cuStreamSynchronize(Object* stream) { return stream ? cuStreamQuery(stream) : OK; }
// Waiting for a captured event forks a stream from that capture, or joins one back to its origin.
int cuStreamWaitEvent(Object* stream, Object* event, unsigned flags UNUSED) {
  OWNED(stream);
  if (!event->recorder) return OK;
  stream->early |= event->recorder->early;
  Object* origin = stream->origin = event->recorder->origin;
  Object* branch = stream == origin ? event->recorder : stream;
  origin->branches -= branch->forked;
  origin->branches += branch->forked = stream != origin;
  return OK;
}
int cuLaunchHostFunc(Object* stream, void* (*fn)(void*), void* argument) {
  OWNED(stream);
  pthread_t thread;  // The driver calls back on a thread that Go has never seen.
  return pthread_create(&thread, NULL, fn, argument) || pthread_join(thread, NULL);
}
int cuEventCreate(Object** event, unsigned flags UNUSED) { return create(event); }
int cuEventDestroy_v2(Object* event) { return destroy(event); }
int cuEventRecord(Object* event, Object* stream) {
  OWNED(event);
  event->recorder = stream->origin ? stream : NULL;
  return touch(stream);
}
int cuEventQuery(Object* event) { return touch(event); }
int cuEventSynchronize(Object* event) { return touch(event); }
int cuEventElapsedTime(float* ms, Object* start UNUSED, Object* end) { *ms = 1.5f; return touch(end); }

int cuStreamBeginCapture_v2(Object* stream, int mode) {
  stream->origin = stream;
  return mode == 2 ? touch(stream) : INVALID_VALUE;
}
int cuStreamEndCapture(Object* stream, Object** graph) {
  OWNED(stream);
  stream->origin = NULL;
  if (stream->branches) return CAPTURE_UNJOINED;
  create(graph);
  (*graph)->nodes = stream->nodes;
  stream->nodes = 0;
  return OK;
}
// A graph has one node more than it has launches, which is an empty one.
int cuGraphGetNodes(Object* graph, intptr_t* nodes, size_t* count) {
  *count = graph->nodes + 1;
  for (size_t i = 0; nodes && i < *count; i++) nodes[i] = i;
  return OK;
}
int cuGraphNodeGetType(intptr_t node, int* type) { *type = node ? node % 3 : 5; return OK; }
int cuGraphInstantiateWithFlags(Object** exec, Object* graph UNUSED, uint64_t flags UNUSED) { return create(exec); }
int cuGraphLaunch(Object* exec, Object* stream) { OWNED(exec); return touch(stream); }
int cuGraphDestroy(Object* graph) { return destroy(graph); }
int cuGraphExecDestroy(Object* exec) { return destroy(exec); }

int cuModuleLoadDataEx(Object** module, const char* image, unsigned count UNUSED, int* options UNUSED, char** values) {
  if (strcmp(image, "bad") != 0) {
    int status = create(module);
    if (status == OK) (*module)->early = strcmp(image, "early") == 0;
    return status;
  }
  strcpy(values[0], "line 1: syntax error");
  return INVALID_PTX;
}
int cuModuleUnload(Object* module) { return destroy(module); }
int cuModuleGetFunction(Object** function, Object* module, const char* name) {
  *function = module;
  return strcmp(name, "absent") == 0 ? NOT_FOUND : touch(module);
}
int cuFuncSetAttribute(Object* function, int attribute, int value) {
  enum { MAX_DYNAMIC_SHARED = 8 };
  if (attribute == MAX_DYNAMIC_SHARED) function->shared = value;
  return touch(function);
}
int cuFuncGetParamInfo(Object* function UNUSED, size_t index, size_t* offset, size_t* size) {
  *offset = 8 * index;
  *size = 8;
  return index < 2 ? OK : INVALID_VALUE;
}

typedef struct { int id; _Alignas(8) unsigned value[16]; } Attribute;
typedef struct { unsigned extents[6], shared; Object* stream; Attribute* attributes; unsigned count; } Config;

static _Atomic long launches;

long mockLaunches(void) { return launches; }
long mockEarly(Object* stream) { return stream->early; }

int cuLaunchKernelEx(const Config* c, Object* function, void** params, void** extra UNUSED) {
  OWNED(c->stream);
  if (c->shared > (unsigned)(function->shared ? function->shared : DEFAULT_SHARED)) return INVALID_VALUE;
  for (unsigned i = 0; i < c->count; i++) {
    enum { PROGRAMMATIC = 6 };
    if (c->attributes[i].id == PROGRAMMATIC && c->stream && c->stream->origin && driverVersion() < 12030) return CAPTURE_UNSUPPORTED;
  }
  launches++;
  if (c->stream) c->stream->early = function->early;
  if (!runs(c->stream) || !params) return OK;
  long* out = *(long**)params[0];
  if (!out) return OK;
  out[0] = *(long*)params[1];
  out[1] = 1;
  for (int i = 0; i < 6; i++) out[1] *= c->extents[i];
  out[2] = c->shared;
  out[3] = 0;
  for (unsigned i = 0; i < c->count; i++) out[3] += 100 * c->attributes[i].id + c->attributes[i].value[0];
  return OK;
}

// What every stand-in needs: statuses, a register of the objects that it hands out, and work in stream order.
//
// Include it after any system header: from here on, only what is marked EXPORT leaves the library.
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>

using hipStream_t = struct ihipStream_t*;

extern "C" {
int hipGetDevice(int* device);
int hipGetStreamDeviceId(hipStream_t stream);
int hipLaunchHostFunc(hipStream_t stream, void (*function)(void*), void* data);
int hipFree(void* pointer);
int hipMalloc(void** pointer, size_t size);
int hipMemset(void* pointer, int value, size_t size);
int hipRuntimeGetVersion(int* version);
int hipMemGetAddressRange(void** base, size_t* size, const void* pointer);
int hipStreamIsCapturing(hipStream_t stream, int* status);
}

#pragma GCC visibility push(hidden)
#define EXPORT extern "C" __attribute__((visibility("default")))

namespace standin {

// Each stand-in defines this.
extern const char* const kLibrary;

// fault is for a misuse that the original would not report: it would corrupt memory, or give a wrong result.
[[noreturn]] inline void fault(const char* cause) {
  std::fprintf(stderr, "amdsim: %s: %s\n", kLibrary, cause);
  std::abort();
}

inline void expect(bool condition, const char* cause) {
  if (!condition) fault(cause);
}

struct Status {
  int code;
};

// require is for what the original does report. It ends the enclosing api call with a status.
inline void require(bool condition, int status) {
  if (!condition) throw Status{status};
}

template <class Body>
int api(Body body) {
  try {
    body();
    return 0;
  } catch (Status status) {
    return status.code;
  }
}

// Census counts the live objects of each kind, and reports any that are left when the process ends. A Go program runs
// no exit handlers, so the counts are shared with a child process that waits for a pipe to close.
class Census {
 public:
  static Census& get() {
    static Census* census = start();
    return *census;
  }

  // Calls do not overlap.
  void add(const char* kind, int change) {
    for (Row& row : rows_) {
      if (row.kind && std::strcmp(row.kind, kind) != 0) continue;
      row = {kind, row.live + change};
      return;
    }
    fault("there are too many kinds of object");
  }

 private:
  struct Row {
    const char* kind;
    int live;
  };

  static Census* start() {
    void* shared = mmap(nullptr, sizeof(Census), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int ends[2];
    expect(shared != MAP_FAILED && pipe2(ends, O_CLOEXEC) == 0, "cannot watch for leaks");
    auto* census = new (shared) Census{};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const long child = syscall(SYS_fork);  // fork itself would run other libraries' handlers
    if (child == 0) census->watch(ends[0]);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    expect(child > 0, "cannot watch for leaks");
    close(ends[0]);
    return census;
  }

  [[noreturn]] void watch(int pipe) const {
    dup2(pipe, STDIN_FILENO);
    close(STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1);
    char line[160];
    if (read(STDIN_FILENO, line, 1) != 0) _exit(1);
    for (const Row& row : rows_) {
      if (row.live == 0) continue;
      const int length = std::snprintf(line, sizeof line, "amdsim: %s: leaked %d %s\n", kLibrary, row.live, row.kind);
      if (write(STDERR_FILENO, line, length) != length) _exit(1);
    }
    _exit(0);
  }

  Row rows_[16];
};

// Objects knows what the caller holds, so that a stale or mistaken pointer is a fault. A type names itself in kKind.
class Objects {
 public:
  template <class T>
  static T* create(T value = {}) {
    auto* object = new T(std::move(value));
    std::lock_guard lock(get().mutex_);
    get().kinds_[object] = T::kKind;
    Census::get().add(T::kKind, 1);
    return object;
  }

  template <class T>
  static T& use(T* object, int statusIfNull) {
    require(object, statusIfNull);
    std::lock_guard lock(get().mutex_);
    auto found = get().kinds_.find(object);
    expect(found != get().kinds_.end(), "an object was destroyed already, or never created");
    expect(std::strcmp(found->second, T::kKind) == 0, "an object of another kind was passed");
    return *object;
  }

  template <class T>
  static void destroy(T* object, int statusIfNull) {
    std::unique_ptr<T> owned(&use(object, statusIfNull));
    std::lock_guard lock(get().mutex_);
    get().kinds_.erase(object);
    Census::get().add(T::kKind, -1);
  }

  static size_t count() {
    std::lock_guard lock(get().mutex_);
    return get().kinds_.size();
  }

 private:
  static Objects& get() {
    static auto* objects = new Objects;
    return *objects;
  }

  std::mutex mutex_;
  std::unordered_map<const void*, const char*> kinds_;
};

// A test looks this up in each library.
EXPORT __attribute__((used)) inline size_t amdsim_live_objects() { return Objects::count(); }

inline int currentDevice() {
  int device = -1;
  expect(hipGetDevice(&device) == 0, "there is no current device");
  return device;
}

// expectMemory checks that a range lies within one of HIP's allocations.
inline void expectMemory(const void* pointer, size_t bytes) {
  if (bytes == 0) return;
  void* base = nullptr;
  size_t size = 0;
  expect(pointer && hipMemGetAddressRange(&base, &size, pointer) == 0, "an operand is not in device memory");
  expect(uintptr_t(pointer) + bytes <= uintptr_t(base) + size, "an operand overruns its allocation");
}

// startHipBLASLt does what making a handle on hipBLASLt does, with the blocking call that fails during any capture.
inline void startHipBLASLt() {
  void* synchronizer = nullptr;
  expect(hipMalloc(&synchronizer, 4) == 0, "hipBLASLt has no memory");
  expect(hipMemset(synchronizer, 0, 4) == 0, "a handle was made during a capture, where hipBLASLt exits");
  expect(hipFree(synchronizer) == 0, "hipBLASLt cannot free its memory");
}

// Queue is what a library's handle has: the device that was current when it was made, and a stream.
struct Queue {
  int device = currentDevice();
  hipStream_t stream = nullptr;

  // rocBLAS, also within MIOpen, asks HIP about the stream that a handle leaves. HIP 7 does not check that it exists.
  void moveTo(hipStream_t next) {
    int capturing = 0;
    expect(next == stream || hipStreamIsCapturing(stream, &capturing) == 0, "the handle's last stream was destroyed");
    stream = next;
  }

  // launched returns how many of a row's elements a kernel reaches whose threads take up to 4 each, in groups of 256.
  // Before 7.0.2, HIP rounds a captured grid down to whole groups.
  size_t launched(size_t elements) const {
    int capturing = 0, version = 0;
    expect(hipStreamIsCapturing(stream, &capturing) == 0 && hipRuntimeGetVersion(&version) == 0, "the handle's stream is not valid");
    const size_t group = 256 * (elements % 4 == 0 ? 4 : elements % 2 == 0 ? 2 : 1);
    return capturing && version < 70100000 ? elements / group * group : elements;
  }

  // enqueue runs work in stream order. It must hold copies of its descriptors, and may not call HIP.
  void enqueue(std::function<void()> work) const {
    struct Task {
      std::function<void()> work;
      int captured = 0;
    };
    auto* task = new Task{std::move(work)};
    expect(currentDevice() == device, "the handle's device is not the current one");
    expect(hipStreamIsCapturing(stream, &task->captured) == 0, "the handle's stream is not valid");
    expect(!stream || hipGetStreamDeviceId(stream) == device, "the handle's stream belongs to another device");
    auto run = [](void* data) {
      auto* task = static_cast<Task*>(data);
      task->work();
      if (!task->captured) delete task;  // A graph may replay it at any time.
    };
    expect(hipLaunchHostFunc(stream, run, task) == 0, "the stream takes no work");
  }
};

}  // namespace standin

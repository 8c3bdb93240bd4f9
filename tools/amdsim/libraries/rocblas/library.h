// What the routines of the stand-in for rocBLAS share: statuses, types, the handle and matrices.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <complex>
#include <optional>
#include <string>
#include <vector>

#include "elements.h"

using namespace standin;

enum : int {
  kInvalidHandle = 1,
  kNotImplemented = 2,
  kInvalidPointer = 3,
  kInvalidSize = 4,
  kMemoryError = 5,
  kSizeQueryMismatch = 8,
  kSizeIncreased = 9,
  kSizeUnchanged = 10,
  kInvalidValue = 11,
};
enum : int { kAsStored = 111, kTransposed = 112, kConjugated = 113 };
enum : int { kF16 = 150, kF32 = 151, kF64 = 152, kC64 = 154, kC128 = 155, kBF16 = 168 };

inline Element elementOf(int type) {
  switch (type) {
    case kF16: return Element::kF16;
    case kBF16: return Element::kBF16;
    case kF32:
    case kC64: return Element::kF32;
    case kF64:
    case kC128: return Element::kF64;
    default: throw Status{kNotImplemented};
  }
}

using Number = std::complex<double>;

inline size_t partsOf(int type) { return type == kC64 || type == kC128 ? 2 : 1; }

inline Number get(int type, const void* base, size_t i) {
  if (partsOf(type) == 1) return load(elementOf(type), base, i);
  return {load(elementOf(type), base, 2 * i), load(elementOf(type), base, 2 * i + 1)};
}

inline void put(int type, void* base, size_t i, Number x) {
  store(elementOf(type), base, partsOf(type) * i, x.real());
  if (partsOf(type) == 2) store(elementOf(type), base, 2 * i + 1, x.imag());
}

struct Handle : Queue {
  static constexpr const char* kKind = "rocblas_handle";
  void* workspace = nullptr;  // null while the library manages it
  size_t workspaceSize = 0;
  bool querying = false;
  size_t queried = 0;
  bool devicePointers = false;
  bool throughHipBLASLt = false;
  std::optional<hipStream_t> firstProductStream;

  // answerQuery ends a call that is only asked how much workspace it needs.
  void answerQuery(size_t bytes) {
    if (!querying) return;
    require(bytes > queried, kSizeUnchanged);
    queried = bytes;
    throw Status{kSizeIncreased};
  }

  Number scalar(int type, const void* pointer) const {
    require(pointer, kInvalidPointer);
    expect(!devicePointers, "a scalar on the host was passed in the device's pointer mode");
    return get(type, pointer, 0);
  }

  // run enqueues work that spoils some bytes of the workspace.
  void run(size_t bytes, std::function<void()> work) const {
    require(!workspace || workspaceSize >= bytes, kMemoryError);
    expectMemory(workspace, workspaceSize);
    enqueue([bytes, work, scratch = workspace] {
      if (scratch) std::memset(scratch, 0xff, bytes);
      work();
    });
  }
};

inline Handle& use(Handle* handle) { return Objects::use(handle, kInvalidHandle); }

// Matrix is a batch of column-major matrices.
struct Matrix {
  const void* data;
  int type, leading;
  int64_t stride;
  int operation = kAsStored;

  size_t index(int batch, int row, int column) const {
    if (operation != kAsStored) std::swap(row, column);
    return batch * stride + size_t(column) * leading + row;
  }

  Number at(int batch, int row, int column) const {
    const Number x = get(type, data, index(batch, row, column));
    return operation == kConjugated ? std::conj(x) : x;
  }

  void set(int row, int column, Number x) const { put(type, const_cast<void*>(data), index(0, row, column), x); }

  void checkShape(int rows, int columns) const {
    require(operation >= kAsStored && operation <= kConjugated, kInvalidValue);
    require(rows >= 0 && columns >= 0 && leading >= (operation == kAsStored ? rows : columns), kInvalidSize);
  }

  void checkMemory(int batches, int rows, int columns) const {
    if (rows == 0 || columns == 0) return;
    require(data, kInvalidPointer);
    expectMemory(data, (index(batches - 1, rows - 1, columns - 1) + 1) * partsOf(type) * sizeOf(elementOf(type)));
  }
};

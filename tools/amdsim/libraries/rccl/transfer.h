// What the calls of a group do, once their stream reaches them.
#pragma once

#include <algorithm>
#include <future>
#include <map>
#include <vector>

#include "elements.h"
#include "mesh.h"

namespace rccl {

enum Type { kInt8, kUint8, kInt32, kUint32, kInt64, kUint64, kFloat16, kFloat32, kFloat64, kBfloat16, kTypes };
enum Reduction { kSum, kProd, kMax, kMin, kAvg, kReductions };
enum Kind { kSend, kRecv, kBroadcast, kAllReduce, kAllGather, kReduceScatter };

// Terms are what the ranks must agree on.
struct Terms {
  Kind kind;
  Type type;
  Reduction reduction;
  int peer;
  size_t count;

  size_t bytes() const { return count * std::array{1, 1, 4, 4, 8, 8, 2, 4, 8, 2}[type]; }
  bool operator==(const Terms&) const = default;
};

struct Call : Terms {
  const char* src;
  char* dst;
};

using Parts = std::vector<std::vector<char>>;

template <class Load, class Store>
void reduceWith(const Call& call, const Parts& parts, Load load, Store store) {
  for (size_t i = 0; i < call.count; i++) {
    auto total = load(parts[0].data(), i);
    for (size_t rank = 1; rank < parts.size(); rank++) {
      const auto x = load(parts[rank].data(), i);
      switch (call.reduction) {
        case kProd: total *= x; break;
        // As with the library's fmax and fmin, a number wins over NaN.
        case kMax: total = total != total ? x : std::max(total, x); break;
        case kMin: total = total != total ? x : std::min(total, x); break;
        default: total += x;
      }
    }
    store(i, call.reduction == kAvg ? total / int(parts.size()) : total);
  }
}

template <class T>
void reduceIntegers(const Call& call, const Parts& parts) {
  reduceWith(
      call, parts, [](const char* part, size_t i) { return reinterpret_cast<const T*>(part)[i]; },
      [&](size_t i, T x) { reinterpret_cast<T*>(call.dst)[i] = x; });
}

inline void reduce(const Call& call, const Parts& parts) {
  using enum standin::Element;
  switch (call.type) {
    case kInt8: return reduceIntegers<int8_t>(call, parts);
    case kUint8: return reduceIntegers<uint8_t>(call, parts);
    case kInt32: return reduceIntegers<int32_t>(call, parts);
    case kUint32: return reduceIntegers<uint32_t>(call, parts);
    case kInt64: return reduceIntegers<int64_t>(call, parts);
    case kUint64: return reduceIntegers<uint64_t>(call, parts);
    default: break;
  }
  const auto element = std::array{kF16, kF32, kF64, kBF16}[call.type - kFloat16];
  reduceWith(
      call, parts, [&](const char* part, size_t i) { return standin::load(element, part, i); },
      [&](size_t i, double x) { standin::store(element, call.dst, i, x); });
}

// A send waits for its receive, as a large one does on a GPU.
inline bool sendTo(const Mesh& mesh, const Call& call) {
  const int link = mesh.to(call.peer, kPointToPoint);
  char taken;
  return Mesh::write(link, &call, sizeof(Terms)) && Mesh::write(link, call.src, call.bytes()) && Mesh::read(link, &taken, 1);
}

inline bool receiveFrom(const Mesh& mesh, const Call& call) {
  const int link = mesh.from(call.peer, kPointToPoint);
  Terms theirs;
  if (!Mesh::read(link, &theirs, sizeof theirs)) return false;
  standin::expect(theirs.type == call.type && theirs.count == call.count, "a send and its receive differ in type or count");
  return Mesh::read(link, call.dst, call.bytes()) && Mesh::write(link, "", 1);
}

// gather gives each rank the part of every rank's input that it needs.
inline bool gather(const Mesh& mesh, const Call& call, Parts& parts) {
  auto bytesOf = [&](int rank) { return call.kind != kBroadcast || rank == call.peer ? call.bytes() : 0; };
  auto posted = std::async(std::launch::async, [&] {
    for (int peer = 0; peer < mesh.size; peer++) {
      const int link = mesh.to(peer, kCollective);
      const char* part = call.src + (call.kind == kReduceScatter ? peer * call.bytes() : 0);
      if (!Mesh::write(link, &call, sizeof(Terms)) || !Mesh::write(link, part, bytesOf(mesh.rank))) return false;
    }
    return true;
  });
  bool whole = true;
  for (int peer = 0; peer < mesh.size; peer++) {
    const int link = mesh.from(peer, kCollective);
    Terms theirs = call;
    whole &= Mesh::read(link, &theirs, sizeof theirs);
    standin::expect(!whole || theirs == call, "the ranks made different collective calls");
    whole &= Mesh::read(link, parts.emplace_back(bytesOf(peer)).data(), bytesOf(peer));
  }
  return posted.get() && whole;
}

inline bool perform(const Mesh& mesh, const Call& call) {
  if (call.kind == kSend) return sendTo(mesh, call);
  if (call.kind == kRecv) return receiveFrom(mesh, call);
  Parts parts;
  if (!gather(mesh, call, parts)) return false;
  if (call.kind == kAllReduce || call.kind == kReduceScatter) {
    reduce(call, parts);
    return true;
  }
  char* dst = call.dst;
  for (const auto& part : parts) dst = std::copy(part.begin(), part.end(), dst);
  return true;
}

// performGroup keeps the order of the calls that share a socket, and lets the others progress together.
inline bool performGroup(const Mesh& mesh, const std::vector<Call>& calls) {
  std::map<std::pair<int, int>, std::vector<Call>> lanes;
  for (const Call& call : calls) lanes[call.kind <= kRecv ? std::pair{int(call.kind), call.peer} : std::pair{-1, 0}].push_back(call);
  std::vector<std::future<bool>> running;
  for (const auto& lane : lanes) {
    running.push_back(std::async(std::launch::async, [&] {
      return std::ranges::all_of(lane.second, [&](const Call& call) { return perform(mesh, call); });
    }));
  }
  return std::ranges::all_of(running, &std::future<bool>::get);
}

}  // namespace rccl

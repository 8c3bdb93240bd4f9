// Convolution in immediate mode: list the solutions, compile one, run it.
#include "library.h"

namespace {

enum Direction { kForward, kData, kFilter };
enum Algorithm : int { kGEMM = 0, kDirect = 1, kWinograd = 3, kImplicitGEMM = 5 };

// The original's numbers for some solvers, by direction.
constexpr uint64_t kWinogradId = 84, kGroupedIds[] = {137, 155, 156};
constexpr uint64_t kImplicitIds[] = {107, 108, 110}, kGEMMIds[] = {91, 97, 102}, kOpenCLIds[] = {11, 11, 24}, kNaiveIds[] = {85, 86, 87};

struct Solution {
  float time;
  size_t workspace;
  uint64_t id;
  Algorithm algorithm;
};

// forEachProduct passes visit the places in x, w and y of each multiplication.
template <class Visit>
void forEachProduct(const Convolution& conv, const Tensor& x, const Tensor& w, const Tensor& y, Visit visit) {
  const auto taps = conv.taps(x.extent(), w.extent(), y.extent());
  const size_t filters = y.channels(), depth = w.channels(), xPlane = x.plane(), wPlane = w.plane(), yPlane = y.plane();
  for (size_t image = 0; image < size_t(x.batch()); image++) {
    for (size_t filter = 0; filter < filters; filter++) {
      const size_t first = image * x.channels() + filter / (filters / conv.groups) * depth;
      for (size_t c = 0; c < depth; c++) {
        for (auto t : taps) {
          visit((first + c) * xPlane + t.in, (filter * depth + c) * wPlane + t.tap, (image * filters + filter) * yPlane + t.out);
        }
      }
    }
  }
}

struct Problem {
  Direction direction;
  Convolution conv;
  Tensor x, w, y;

  Problem(Direction direction, const Convolution* conv, const Tensor* x, const Tensor* w, const Tensor* y)
      : direction(direction), conv(use(conv)), x(use(x)), w(use(w)), y(use(y)) {
    require(x->type == y->type && x->rank() == y->rank(), kBadParm);
    expect(conv->outputOf(*x, *w) == y->lengths, "the output's lengths are not the convolution's");
  }

  // Which solutions apply is invented. They differ as the original's do: in layout, workspace and determinism.
  std::vector<Solution> solutions() const {
    const bool first = x.channelsFirst() && w.channelsFirst() && y.channelsFirst();
    const bool last = x.channelsLast() && w.channelsLast() && y.channelsLast();
    std::vector<Solution> found;
    auto offer = [&](bool applies, uint64_t id, Algorithm algorithm, size_t workspace) {
      if (applies) found.push_back({1.0f + found.size(), workspace, id, algorithm});
    };
    offer(first && w.extent() == Extent{1, 3, 3} && x.type == Element::kF32, kWinogradId, kWinograd, 0);
    offer(last && conv.groups == 1 && !conv.deterministic, kImplicitIds[direction], kImplicitGEMM, sizeof(float) * y.count());
    offer(last, kGroupedIds[direction], kImplicitGEMM, 0);  // The filter's is not deterministic, but is listed as such.
    offer(first, kGEMMIds[direction], kGEMM, sizeOf(x.type) * x.channels() * w.plane() * y.plane());
    offer(first && conv.axes == 2, kOpenCLIds[direction], kDirect, 0);
    offer(first || last, kNaiveIds[direction], kDirect, 0);
    return found;
  }

  Solution solution(uint64_t id) const {
    for (Solution s : solutions()) {
      if (s.id == id) return s;
    }
    throw Status{kBadParm};
  }

  // compiled reports whether a solution has been compiled for the problem. With add, it has been from now on.
  bool compiled(uint64_t id, bool add) const {
    static auto* mutex = new std::mutex;
    static auto* keys = new std::set<std::vector<int>>;
    std::vector<int> key{int(id), int(x.type), conv.groups};
    for (const Tensor* t : {&x, &w, &y}) {
      for (const auto& part : {t->lengths, t->strides}) key.insert(key.end(), part.begin(), part.end());
    }
    std::lock_guard lock(*mutex);
    if (add) keys->insert(key);
    return keys->contains(key);
  }

  // endsInPartialGroup is true of the solutions whose last kernel has a thread for each result.
  static bool endsInPartialGroup(uint64_t id) { return id == kGEMMIds[kData] || id == kOpenCLIds[kFilter]; }

  void compute(Solution solution, size_t written, const Operand& xs, const Operand& ws, const Operand& ys) const {
    const Operand& target = direction == kForward ? ys : direction == kData ? xs : ws;
    Values sums(target.count());
    if (direction == kForward) {
      sums = conv.forward(xs, ws, y);
    } else if (const Values dy = ys.read(), other = (direction == kData ? ws : xs).read(); direction == kData) {
      forEachProduct(conv, x, w, y, [&](size_t i, size_t k, size_t o) { sums[i] += dy[o] * other[k]; });
    } else {
      forEachProduct(conv, x, w, y, [&](size_t i, size_t k, size_t o) { sums[k] += dy[o] * other[i]; });
    }
    if (solution.algorithm == kWinograd) std::replace_if(sums.begin(), sums.end(), [](double v) { return std::isinf(v); }, NAN);
    if (solution.id == kImplicitIds[direction] && x.type == Element::kF16) {
      std::replace_if(sums.begin(), sums.end(), [](double v) { return v > 65504; }, 65504);
    }
    target.writeRows(sums, sums.size(), written);
  }
};

int list(Handle* handle, Direction direction, const Convolution* conv, const Tensor* x, const Tensor* w, const Tensor* y,
         size_t room, size_t* count, Solution* solutions) {
  return api([&] {
    use(handle);
    const auto found = Problem(direction, conv, x, w, y).solutions();
    out(count) = std::min(room, found.size());
    std::copy_n(found.begin(), *count, &out(solutions));
  });
}

int compile(Handle* handle, Direction direction, const Convolution* conv, const Tensor* x, const Tensor* w, const Tensor* y,
            uint64_t id) {
  return api([&] {
    use(handle);
    const Problem problem(direction, conv, x, w, y);
    problem.compiled(problem.solution(id).id, true);
  });
}

struct Argument {
  const Tensor* tensor;
  const void* data;
};

int run(Handle* handle, Direction direction, const Convolution* conv, Argument x, Argument w, Argument y, void* workspace,
        size_t size, uint64_t id) {
  return api([&] {
    const Problem problem(direction, conv, x.tensor, w.tensor, y.tensor);
    const Solution solution = problem.solution(id);
    const Operand xs(x.tensor, x.data), ws(w.tensor, w.data), ys(y.tensor, y.data);
    expect(problem.compiled(id, false), "a convolution ran before its solution was compiled");
    expect(!workspace == !size, "the workspace and its size must both be given, or neither");
    require(size >= solution.workspace, kUnknownError);
    expectMemory(workspace, size);
    const size_t results = (direction == kForward ? ys : direction == kData ? xs : ws).count();
    const size_t written = Problem::endsInPartialGroup(id) ? use(handle).launched(results) : results;
    use(handle).enqueue([=] {
      if (workspace) std::memset(workspace, 0xff, solution.workspace);
      problem.compute(solution, written, xs, ws, ys);
    });
  });
}

}  // namespace

std::vector<int> Convolution::outputOf(const Tensor& x, const Tensor& w) const {
  require(axes > 0 && x.rank() == axes + 2 && w.rank() == x.rank() && w.type == x.type, kBadParm);
  require(x.channels() == w.channels() * groups && w.batch() % groups == 0, kBadParm);
  const Extent extent = output(x.extent(), w.extent());
  std::vector<int> lengths{x.batch(), w.batch()};
  for (int axis = 3 - axes; axis < 3; axis++) lengths.push_back(extent[axis]);
  return lengths;
}

Values Convolution::forward(const Operand& x, const Operand& w, const Tensor& y) const {
  const Values xs = x.read(), ws = w.read();
  Values sums(y.count());
  forEachProduct(*this, x, w, y, [&](size_t i, size_t k, size_t o) { sums[o] += xs[i] * ws[k]; });
  return sums;
}

EXPORT int miopenCreateConvolutionDescriptor(Convolution** conv) { return create(conv); }

EXPORT int miopenDestroyConvolutionDescriptor(Convolution* conv) { return destroy(conv); }

// It forgets the groups and attributes that were set before.
EXPORT int miopenInitConvolutionNdDescriptor(Convolution* conv, int axes, const int* padding, const int* stride,
                                             const int* dilation, int mode) {
  return api([&] {
    expect(mode == 0, "transposed convolution is not simulated");
    (use(conv) = {}).set(axes, padding, stride, dilation);
  });
}

EXPORT int miopenSetConvolutionGroupCount(Convolution* conv, int groups) {
  return api([&] {
    expect(groups > 0, "the number of groups is not positive");
    use(conv).groups = groups;
  });
}

EXPORT int miopenSetConvolutionAttribute(Convolution* conv, int attribute, int value) {
  return api([&] {
    constexpr int kAlternateF16 = 0, kDeterministic = 1;
    Convolution& c = use(conv);
    require(attribute == kAlternateF16 || attribute == kDeterministic, kBadParm);
    require(value <= 1 && value >= (attribute == kAlternateF16 ? -1 : 0), kBadParm);
    if (attribute == kDeterministic) c.deterministic = value;
  });
}

EXPORT int miopenConvolutionForwardGetSolution(Handle* handle, Tensor* w, Tensor* x, Convolution* conv, Tensor* y,
                                               size_t room, size_t* count, void* solutions) {
  return list(handle, kForward, conv, x, w, y, room, count, static_cast<Solution*>(solutions));
}

EXPORT int miopenConvolutionBackwardDataGetSolution(Handle* handle, Tensor* y, Tensor* w, Convolution* conv, Tensor* x,
                                                    size_t room, size_t* count, void* solutions) {
  return list(handle, kData, conv, x, w, y, room, count, static_cast<Solution*>(solutions));
}

EXPORT int miopenConvolutionBackwardWeightsGetSolution(Handle* handle, Tensor* y, Tensor* x, Convolution* conv, Tensor* w,
                                                       size_t room, size_t* count, void* solutions) {
  return list(handle, kFilter, conv, x, w, y, room, count, static_cast<Solution*>(solutions));
}

EXPORT int miopenConvolutionForwardCompileSolution(Handle* handle, Tensor* w, Tensor* x, Convolution* conv, Tensor* y,
                                                   uint64_t id) {
  return compile(handle, kForward, conv, x, w, y, id);
}

EXPORT int miopenConvolutionBackwardDataCompileSolution(Handle* handle, Tensor* y, Tensor* w, Convolution* conv, Tensor* x,
                                                        uint64_t id) {
  return compile(handle, kData, conv, x, w, y, id);
}

EXPORT int miopenConvolutionBackwardWeightsCompileSolution(Handle* handle, Tensor* y, Tensor* x, Convolution* conv,
                                                           Tensor* w, uint64_t id) {
  return compile(handle, kFilter, conv, x, w, y, id);
}

EXPORT int miopenConvolutionForwardImmediate(Handle* handle, Tensor* w, const void* ws, Tensor* x, const void* xs,
                                             Convolution* conv, Tensor* y, void* ys, void* workspace, size_t size,
                                             uint64_t id) {
  return run(handle, kForward, conv, {x, xs}, {w, ws}, {y, ys}, workspace, size, id);
}

EXPORT int miopenConvolutionBackwardDataImmediate(Handle* handle, Tensor* y, const void* ys, Tensor* w, const void* ws,
                                                  Convolution* conv, Tensor* x, void* xs, void* workspace, size_t size,
                                                  uint64_t id) {
  return run(handle, kData, conv, {x, xs}, {w, ws}, {y, ys}, workspace, size, id);
}

EXPORT int miopenConvolutionBackwardWeightsImmediate(Handle* handle, Tensor* y, const void* ys, Tensor* x, const void* xs,
                                                     Convolution* conv, Tensor* w, void* ws, void* workspace, size_t size,
                                                     uint64_t id) {
  return run(handle, kFilter, conv, {x, xs}, {w, ws}, {y, ys}, workspace, size, id);
}

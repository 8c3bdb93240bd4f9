// A view says how the PACK points that follow a multiple of PACK lie in its operand:
//   WHOLE   they are contiguous and aligned;
//   LINEAR  they are STEP elements apart.
// offset takes a point's position in the index space to its element. Index wraps, which makes negative steps work.

template <int N, class View> DEVICE auto read_linear(View v, Index first) {
  if constexpr (View::WHOLE) {
    return load<N>(v.p + first);
  } else {
    Pack<typename View::Type, N> x;
    UNROLL for (int k = 0; k < N; k++) x[k] = v.p[Index(first + k * View::STEP)];
    return x;
  }
}

template <int N, class View> DEVICE void write_linear(View v, Index first, Pack<typename View::Type, N> x) {
  if constexpr (View::WHOLE) {
    store(v.p + first, x);
  } else {
    UNROLL for (int k = 0; k < N; k++) v.p[Index(first + k * View::STEP)] = x[k];
  }
}

// Point is a place in the index space, counted in row-major order.
struct Point {
  Index i;

  template <int N, class View> DEVICE auto read(View v) const {
    if constexpr (View::LINEAR) {
      return read_linear<N>(v, View::offset(i));
    } else {
      Pack<typename View::Type, N> x;
      UNROLL for (int k = 0; k < N; k++) x[k] = v.p[View::offset(i + k)];
      return x;
    }
  }

  template <int N, class View> DEVICE void write(View v, Pack<typename View::Type, N> x) const {
    if constexpr (View::LINEAR) {
      write_linear(v, View::offset(i), x);
    } else {
      UNROLL for (int k = 0; k < N; k++) v.p[View::offset(i + k)] = x[k];
    }
  }
};

// Counter stands for an operand in which each element is its own position.
template <class T> struct Counter {
  DEVICE T operator[](Index i) const { return T(i); }
};

// fetch reads a table at the view's elements, each moved along the indexed axis. With TOGETHER, all move alike and are whole.
template <bool TOGETHER, class View, class I, int N>
DEVICE auto fetch([[maybe_unused]] View v, [[maybe_unused]] Pack<Index, N> at, [[maybe_unused]] Pack<I, N> index) {
  Pack<typename View::Element, N> x{};
  if constexpr (View::SIZE > 0 && TOGETHER) {
    if (u64(index[0]) < View::SIZE) x = load<N>(v.table + Index(at[0] + Index(index[0]) * View::STRIDE));
  } else if constexpr (View::SIZE > 0) {
    UNROLL for (int k = 0; k < N; k++) {
      if (u64(index[k]) < View::SIZE) x[k] = v.table[Index(at[k] + Index(index[k]) * View::STRIDE)];
    }
  }
  return x;
}

// put is the reverse of fetch.
template <bool TOGETHER, class View, class I, int N>
DEVICE void put([[maybe_unused]] View v, [[maybe_unused]] Pack<Index, N> at, [[maybe_unused]] Pack<I, N> index,
                [[maybe_unused]] Pack<typename View::Element, N> x) {
  if constexpr (View::SIZE > 0 && TOGETHER) {
    if (u64(index[0]) < View::SIZE) store(v.table + Index(at[0] + Index(index[0]) * View::STRIDE), x);
  } else if constexpr (View::SIZE > 0) {
    UNROLL for (int k = 0; k < N; k++) {
      if (u64(index[k]) < View::SIZE) v.table[Index(at[k] + Index(index[k]) * View::STRIDE)] = x[k];
    }
  }
}

// fence stops ptxas from moving work across it. Given a long run of half-precision loads, it spills them to memory.
DEVICE void fence() {
#ifdef __CUDA_ARCH__
  __syncwarp(__activemask());
#endif
}

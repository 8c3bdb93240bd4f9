KERNEL(THREADS) dropout(const Generator* state, const T* x, T* y, u8* mask) {
  if (first_element() >= COUNT) return;
  Generator generator = *state;
  Pack<T, N> in = load_own(x);
  Pack<f32, N> out;
  Pack<u8, N> kept;
  UNROLL for (int i = 0; i < N; i += 4) {
    Pack<u32, 4> words = generator.block((first_element() + i) / 4);
    UNROLL for (int j = 0; j < 4; j++) {
      bool keep = i64(words[j]) >= THRESHOLD;
      kept[i + j] = keep, out[i + j] = keep ? widen(in[i + j]) * FACTOR : 0;
    }
  }
  store_own(y, narrow<T>(out));
  if constexpr (MASK) store_own(mask, kept);
}

// Philox4x32-10, for kernels in which each thread makes N adjacent elements of COUNT.

struct Generator {
  u64 seed, sequence, offset;

  // block returns the i'th block of four words from the offset on.
  DEVICE Pack<u32, 4> block(u64 i) const {
    u64 counter = offset + i;
    Pack<u32, 4> c{{u32(counter), u32(counter >> 32), u32(sequence), u32(sequence >> 32)}};
    u32 key0 = u32(seed), key1 = u32(seed >> 32);
    UNROLL for (int round = 0; round < 10; round++) {
      u64 a = u64(0xd2511f53u) * c[0], b = u64(0xcd9e8d57u) * c[2];
      c = {{u32(b >> 32) ^ c[1] ^ key0, u32(b), u32(a >> 32) ^ c[3] ^ key1, u32(a)}};
      key0 += 0x9e3779b9u, key1 += 0xbb67ae85u;
    }
    return c;
  }
};

DEVICE Index first_element() { return (block_index() * THREADS + threadIdx.x) * N; }

// The last thread may have only a part of a pack.
template <class U> DEVICE void store_own(U* p, Pack<U, N> v) {
  Index first = first_element();
  if (first + N <= COUNT) return store(p + first, v);
  UNROLL for (int j = 0; j < COUNT % N; j++) p[first + j] = v[j];
}

template <class U> DEVICE Pack<U, N> load_own(const U* p) {
  Index first = first_element();
  if (first + N <= COUNT) return load<N>(p + first);
  Pack<U, N> v = {};
  UNROLL for (int j = 0; j < COUNT % N; j++) v[j] = p[first + j];
  return v;
}

// advance is launched after the kernel that used the blocks.
KERNEL(1) advance(Generator* state, void*, void*, void*) { state->offset += BLOCKS; }

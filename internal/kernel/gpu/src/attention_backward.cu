// One kernel owns queries and the other keys. Each works the weights out again, so that no sum crosses blocks.

#define OPERANDS \
  const T *q, const T *k, const T *v, const Mask *mask, const T *y, const f32 *log_sum_exp, const T *dy, T *dq, \
      [[maybe_unused]] T *dk, [[maybe_unused]] T *dv

// Statistics holds two numbers for each query of a tile: its origin, and DY · Y, the mean gradient of its weights.
struct Statistics {
  f32 origins[TILE], means[TILE];

  // What gather writes is ready after the next barrier.
  DEVICE void gather(const T* y, const f32* log_sum_exp, const T* dy, Index batch, Index head, Index first) {
    constexpr int LANES = THREADS / TILE;
    using Query = Team<THREADS, LANES, 1>;
    Outputs<const T> outputs(y, batch, head), gradients(dy, batch, head);
    u32 row = threadIdx.x / LANES;
    f32 sum = 0;
    for (Index column = Query::lane() * VEC; column < VALUE_SIZE; column += LANES * VEC) {
      Pack<f32, VEC> a = outputs.read(first + row, column), b = gradients.read(first + row, column);
      UNROLL for (int e = 0; e < VEC; e++) sum += a[e] * b[e];
    }
    sum = Query::sum(sum);
    __syncthreads();
    if (Query::lane() == 0) {
      means[row] = sum;
      origins[row] = first + row < QUERIES ? origin(log_sum_exp[(batch * HEADS + head) * QUERIES + first + row]) : 0;
    }
  }

  // derive turns a score into its weight, and the weight's gradient into that of the dot product.
  DEVICE void derive(u32 row, f32& s, f32& gradient) const {
    s = expf(s - origins[row]);
    gradient = s * (gradient - means[row]) * f32(SCALE);
  }
};

KERNEL(THREADS) query_gradients(OPERANDS) {
  __shared__ Shared shared;
  __shared__ Statistics statistics;
  Job<HEADS, QLayout, KEY_SIZE> job;
  if (job.batch >= BATCH) return;
  Keys<const T> keys(among<K_OPERAND>(q, k, v), job.batch, job.head / GROUP);
  Values<const T> values(among<V_OPERAND>(q, k, v), job.batch, job.head / GROUP);
  statistics.gather(y, log_sum_exp, dy, job.batch, job.head, job.first);

  Sums<KEY_SIZE> sums{job.column, {}};
  ROLLED for (Index key = 0; key < keys_seen(job.first); key += TILE) {
    Patch s = {}, ds = {};
    dots(shared, s, Queries<const T>(q, job.batch, job.head), job.first, keys, key);
    dots(shared, ds, Outputs<const T>(dy, job.batch, job.head), job.first, values, key);
    EACH_CELL {
      s[i][j] = score(s[i][j], mask, job.batch, job.head, job.first + first_row() + i, key + first_column() + j);
      statistics.derive(first_row() + i, s[i][j], ds[i][j]);
    }
    sums.add(shared, ds, keys, key);
  }
  sums.write(Queries<T>(dq, job.batch, job.head), job.first);
}

KERNEL(THREADS) key_gradients(OPERANDS) {
  __shared__ Shared shared;
  __shared__ Statistics statistics;
  Job<KEY_HEADS, KLayout, (KEY_SIZE > VALUE_SIZE ? KEY_SIZE : VALUE_SIZE)> job;
  if (job.batch >= BATCH) return;
  Index first_query = CAUSAL ? maximum<Index>(job.first + BEHIND, AHEAD) - AHEAD : 0;

  Sums<KEY_SIZE> key_sums{job.column, {}};
  Sums<VALUE_SIZE> value_sums{job.column, {}};
  ROLLED for (Index head = job.head * GROUP; head < (job.head + 1) * GROUP; head++) {
    Queries<const T> queries(q, job.batch, head);
    Outputs<const T> gradients(dy, job.batch, head);
    ROLLED for (Index query = first_query; query < QUERIES; query += TILE) {
      statistics.gather(y, log_sum_exp, dy, job.batch, head, query);
      Patch s = {}, ds = {};
      dots(shared, s, Keys<const T>(among<K_OPERAND>(q, k, v), job.batch, job.head), job.first, queries, query);
      dots(shared, ds, Values<const T>(among<V_OPERAND>(q, k, v), job.batch, job.head), job.first, gradients, query);
      EACH_CELL {
        s[i][j] = score(s[i][j], mask, job.batch, head, query + first_column() + j, job.first + first_row() + i);
        statistics.derive(first_column() + j, s[i][j], ds[i][j]);
      }
      value_sums.add(shared, s, gradients, query);
      __syncthreads();
      key_sums.add(shared, ds, queries, query);
    }
  }
  key_sums.write(Keys<T>(among<K_OPERAND>(dq, dk, dv), job.batch, job.head), job.first);
  value_sums.write(Values<T>(among<V_OPERAND>(dq, dk, dv), job.batch, job.head), job.first);
}

#include "graph/contraction.h"

#include <algorithm>

#include "core/shape.h"

namespace cnnscope::build {

Shape Labelled::extents(const std::string& of) const {
  Shape shape;
  for (const char label : of) shape.push_back(x.extent(axis(label)));
  return shape;
}

Expr Labelled::arranged(const std::string& wanted) const {
  Axes order;
  for (const char label : wanted) order.push_back(axis(label));
  return transpose(x, order);
}

Labelled contracted(const Labelled& a, const Labelled& b, const std::string& needed) {
  std::string batch, inner, rows, columns;
  for (const char label : a.labels) {
    (!b.has(label) ? rows : needed.find(label) != std::string::npos ? batch : inner) += label;
  }
  std::ranges::copy_if(b.labels, std::back_inserter(columns), [&](char c) { return !a.has(c); });
  const auto as_matrices = [&](const Labelled& x, const std::string& down,
                               const std::string& across) {
    Shape shape = x.extents(batch);
    shape.insert(shape.end(), {element_count(x.extents(down)), element_count(x.extents(across))});
    return reshape(x.arranged(batch + down + across), shape);
  };
  const Expr product = matmul(as_matrices(a, rows, inner), as_matrices(b, inner, columns));
  Shape shape = product.shape();
  shape.resize(batch.size());
  std::ranges::copy(a.extents(rows), std::back_inserter(shape));
  std::ranges::copy(b.extents(columns), std::back_inserter(shape));
  return {reshape(product, shape), batch + rows + columns};
}

}  // namespace cnnscope::build
